use super::Shape::{BusyLoops, Dispatch, LeafLoop, Straight};
use super::*;
use crate::wasm::message::numbers;

fn scan(body: &str) -> Scan {
    let mut scan = Scan::default();
    scan.clear();
    for opcode in body.split_whitespace() {
        let (name, operands) = opcode.split_once(':').unwrap_or((opcode, ""));
        if let Some(asking) = scan.step(name) {
            scan.operands(asking, numbers(operands));
        }
    }
    scan
}

#[test]
fn a_loop_is_a_leaf_unless_a_busy_path_repeats() {
    for (shape, body) in [
        (Straight, "Block Call BrIf:0 End"),
        (LeafLoop, "Call Loop BrIf:0 End Call"),
        (BusyLoops, "Loop Call BrIf:0 End"),
        (LeafLoop, "Loop BrIf:0 Call End"),
        (LeafLoop, "Loop If Call Unreachable End BrIf:0 End"),
        (LeafLoop, "Block Loop If Call Br:2 End Br:0 End End"),
        (BusyLoops, "Loop If Call End BrIf:0 End"),
        (BusyLoops, "Loop If Else Call End BrIf:0 End"),
        (LeafLoop, "Loop If Call Return Else End BrIf:0 End"),
        (BusyLoops, "Loop BrIf:0 Call Br:0 End"),
        (LeafLoop, "Loop Call Loop BrIf:0 End BrIf:0 End"),
        (BusyLoops, "Loop Loop Call BrIf:0 End BrIf:0 End"),
        (LeafLoop, "Loop BrIf:0 Loop Call BrIf:0 End End"),
        (LeafLoop, "Loop Loop If Call Br:2 End BrIf:0 End End"),
        (LeafLoop, "Block Loop BrTable:1,1,0 End End"),
        (BusyLoops, "Block Loop Call BrTable:1,1,0 End End"),
        (
            Dispatch,
            "Loop Block LocalGet:0 BrTable:1,0,0 End Call Br:0 End",
        ),
        (
            BusyLoops,
            "Loop Block LocalGet:0 I32Load BrTable:1,0,0 End Call Br:0 End",
        ),
        (LeafLoop, "Loop Block Br:0 Call End BrIf:0 End"),
        (LeafLoop, "Loop Loop End BrIf:0 End"),
        (
            LeafLoop,
            "Block TryTable Throw End Return End Loop Br:0 End",
        ),
    ] {
        assert_eq!(scan(body).shape(), shape, "{body}");
    }
}

#[test]
fn a_loop_that_data_steers_is_of_no_use() {
    let step = "LocalGet:0 I32Const I32Add LocalTee:0";
    let (data, fixed) = ("LocalGet:0 I32Load8U", "LocalGet:1 I32Load");
    for (shape, body) in [
        (
            LeafLoop,
            format!("Loop LocalGet:0 {data} I32Store8 {step} BrIf:0 End"),
        ),
        (
            LeafLoop,
            format!("Loop {fixed} I32Load Drop {step} {fixed} I32LtU BrIf:0 End"),
        ),
        (
            BusyLoops,
            format!("Loop {data} I32Load Drop {step} BrIf:0 End"),
        ),
        (BusyLoops, format!("Loop {step} I32Load8U BrIf:0 End")),
        (
            BusyLoops,
            format!("Loop {fixed} LocalSet:1 {step} BrIf:0 End"),
        ),
        (
            LeafLoop,
            format!("Loop Block {data} BrIf:0 End {step} BrIf:0 End"),
        ),
        (
            LeafLoop,
            format!("Block Loop {step} BrIf:0 {data} I32Load BrIf:1 End End"),
        ),
        (
            BusyLoops,
            format!("Block Loop {data} BrIf:1 {step} BrIf:0 End End Return"),
        ),
        (
            LeafLoop,
            format!("Block Loop {data} BrIf:1 {step} BrIf:0 End Return End Call Unreachable"),
        ),
    ] {
        assert_eq!(scan(&body).shape(), shape, "{body}");
    }
}

#[test]
fn only_a_leading_drop_hides_the_base() {
    assert!(scan("Nop Block LocalGet Drop ElemDrop").base_srcloc_is_hidden());
    assert!(!scan("I32Const DataDrop").base_srcloc_is_hidden());
}
