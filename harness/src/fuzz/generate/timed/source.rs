//! Prints a nest as a programmer would have written it.

use super::SIZE_NAMES;
use crate::fuzz::generate::nests::affine::Affine;
use crate::fuzz::generate::nests::nest::{Item, Loop, Nest, Op, Place, Test, Value};

const COUNTER_NAMES: [&str; 5] = ["i", "j", "k", "l", "t"];

pub fn text(nest: &Nest) -> String {
    let mut text = String::new();
    block(&mut text, &nest.body, 0);
    text
}

fn block(text: &mut String, items: &[Item], depth: usize) {
    let indent = "    ".repeat(depth);
    for item in items {
        match item {
            Item::For(inner) => {
                *text += &format!("{indent}{}:\n", heading(inner));
                block(text, &inner.body, depth + 1);
            }
            Item::If(condition, then, otherwise) => {
                *text += &format!("{indent}if {}:\n", test(condition));
                block(text, then, depth + 1);
                if !otherwise.is_empty() {
                    *text += &format!("{indent}else:\n");
                    block(text, otherwise, depth + 1);
                }
            }
            Item::Assign(to, from) => {
                *text += &format!("{indent}{} = {}\n", place(to), value(from));
            }
            Item::Trap => *text += &format!("{indent}trap\n"),
        }
    }
}

fn heading(inner: &Loop) -> String {
    let bound = |bounds: &[Affine], name| match bounds {
        [only] => affine(only),
        _ => format!("{name}({})", affines(bounds)),
    };
    let (from, below) = (bound(&inner.from, "max"), bound(&inner.below, "min"));
    let range = format!("for {} in {from}..{below}", COUNTER_NAMES[inner.counter]);
    match inner.step {
        1 => range,
        step => format!("{range} by {step}"),
    }
}

fn test(test: &Test) -> String {
    match test {
        Test::Positive(sum) => format!("{} > 0", affine(sum)),
        Test::Zero(sum) => format!("{} == 0", affine(sum)),
        Test::Less(a, b) => format!("{} < {}", value(a), value(b)),
    }
}

fn place(place: &Place) -> String {
    match place {
        Place::Cell(cell) => format!("a{}[{}]", cell.array, affines(&cell.subscripts)),
        Place::Local(number) => format!("x{number}"),
    }
}

fn value(of: &Value) -> String {
    let operand = |of: &Value| match of {
        Value::Binary(Op::Add | Op::Sub | Op::Mul | Op::Div, _) | Value::Index(_) => {
            format!("({})", value(of))
        }
        _ => value(of),
    };
    match of {
        Value::Read(from) => place(from),
        Value::Scalar(number) => format!("s{number}"),
        Value::Constant(number) => number.to_string(),
        Value::Index(index) => affine(index),
        Value::Root(arg) => format!("root({})", value(arg)),
        Value::Apply(function, arg) => format!("{function}({})", value(arg)),
        Value::Binary(op, args) => {
            let [a, b] = &**args;
            let sign = match op {
                Op::Min => return format!("min({}, {})", value(a), value(b)),
                Op::Max => return format!("max({}, {})", value(a), value(b)),
                Op::Add => '+',
                Op::Sub => '-',
                Op::Mul => '*',
                Op::Div => '/',
            };
            format!("{} {sign} {}", operand(a), operand(b))
        }
    }
}

fn affines(sums: &[Affine]) -> String {
    Vec::from_iter(sums.iter().map(affine)).join(", ")
}

fn affine(sum: &Affine) -> String {
    let names = COUNTER_NAMES.into_iter().chain(SIZE_NAMES);
    let terms = sum
        .factors
        .into_iter()
        .zip(names)
        .chain([(sum.constant, "")]);
    let mut text = String::new();
    for (factor, name) in terms.filter(|&(factor, _)| factor != 0) {
        text += match (factor < 0, text.is_empty()) {
            (true, true) => "-",
            (true, false) => " - ",
            (false, true) => "",
            (false, false) => " + ",
        };
        if factor.abs() != 1 || name.is_empty() {
            text += &factor.abs().to_string();
        }
        text += name;
    }
    if text.is_empty() {
        "0".to_owned()
    } else {
        text
    }
}
