//! Callees that use their pointers in known ways, and true facts about them.

use crate::fuzz::dice::Dice;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Fills its first argument from a number.
    Make,
    /// Returns a hash of its first argument's bytes.
    Sum,
    /// Changes some of its first argument's bytes.
    Mutate,
    /// Fills its first argument from its second, in a way that shows if the two overlap.
    Transform,
    /// As `Make`, but throws after the first byte if the number is odd.
    Fail,
}

impl Role {
    pub fn name(self, bytes: u32) -> String {
        format!("%{self:?}_{bytes}").to_lowercase()
    }

    /// The callee for `bytes` bytes, with as many facts as the dice give.
    pub fn define(self, bytes: u32, dice: &mut Dice) -> String {
        let name = self.name(bytes);
        let some = if dice.percent(75) {
            format!(", {bytes}")
        } else {
            String::new()
        };
        let facts = match self {
            Self::Sum => format!("reads(0{some})"),
            Self::Mutate => format!("reads(0{some}), writes(0{some})"),
            Self::Make if dice.percent(15) => format!("writes(0{some})"),
            Self::Make | Self::Fail => format!("initializes(0, {bytes})"),
            Self::Transform => format!("initializes(0, {bytes}), reads(1{some})"),
        };
        let facts = match dice.below(16) {
            0 => String::new(),
            1 => format!("; callee {name}: {facts}, captures(0)\n"),
            _ => format!("; callee {name}: {facts}\n"),
        };
        // v3 counts, v4 is the hash, v5 is the address of a byte and v6 is the next hash.
        let step = match self {
            Self::Make | Self::Fail => "v6 = imul v4, v11\nistore8 notrap v6, v5",
            Self::Sum => "v20 = uload8.i64 notrap v5\nv21 = imul v4, v11\nv6 = iadd v20, v21",
            Self::Mutate => "v20 = uload8.i64 notrap v5\nv6 = iadd v20, v4\nistore8 notrap v6, v5",
            Self::Transform => {
                "istore8 notrap v3, v5\nv20 = iadd v1, v3\nv21 = uload8.i64 notrap v20\n\
                 v6 = iadd v21, v11\nistore8 notrap v6, v5"
            }
        };
        let seed = if self == Self::Transform { "v11" } else { "v1" };
        let (throw, fails) = match self {
            Self::Fail => (
                "fn0 = %__cranelift_throw(i64, i64, i64, i32, i64, i64) system_v\n",
                "v30 = band v1, v10\nbrif v30, block4, block2\nblock4:\n\
                 v31 = get_frame_pointer.i64\nv32 = iconst.i32 1\n\
                 call fn0(v2, v31, v2, v32, v2, v2)\ntrap user1",
            ),
            _ => ("", "jump block2"),
        };
        format!(
            "\n{facts}function {name}(i64, i64) -> i64 tail {{\n{throw}\
             block0(v0: i64, v1: i64):\nv2 = iconst.i64 0\nv10 = iconst.i64 1\n\
             v11 = iconst.i64 37\nv12 = iconst.i64 {bytes}\njump block1(v2, {seed})\n\
             block1(v3: i64, v4: i64):\nv5 = iadd v0, v3\n{step}\n{fails}\n\
             block2:\nv7 = iadd v3, v10\nv8 = icmp ult v7, v12\n\
             brif v8, block1(v7, v6), block3\nblock3:\nreturn v6\n}}\n"
        )
    }
}

/// Has no facts, and changes the byte whose address its argument holds.
pub(super) const POKE: &str = "
function %poke(i64) -> i64 tail {
block0(v0: i64):
    v1 = load.i64 notrap v0
    v2 = uload8.i64 notrap v1
    v3 = iconst.i64 91
    v4 = iadd v2, v3
    istore8 notrap v4, v1
    return v2
}
";
