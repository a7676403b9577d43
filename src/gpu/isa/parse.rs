//! Reads the text form.

use super::names::{VALUE_TYPES, digits};
use super::print::{TYPE_NAMES, VERSION};
use super::validate::validate;
use super::{Channels, Class, Inst, Kernel, Op, Operand, Param, Predicate, Region, Ty, Width};
use cranelift_codegen::ir::{SourceLoc, Type};
use std::fmt;
use std::iter::Peekable;
use std::str::FromStr;

/// Text that is not a valid [`Kernel`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParseError {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

type Parsed<T> = Result<T, String>;

impl FromStr for Kernel {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut lines = lines(text);
        let kernel = kernel(&mut lines, text)?;
        match lines.next() {
            Some((number, _)) => Err(at(number)("nothing may follow `.end`".into())),
            None => Ok(kernel),
        }
    }
}

impl Kernel {
    /// Reads any number of kernels in a row, as `flyjib opt` prints them.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, ParseError> {
        let (mut lines, mut kernels) = (lines(text), Vec::new());
        while lines.peek().is_some() {
            kernels.push(kernel(&mut lines, text)?);
        }
        Ok(kernels)
    }
}

fn at(line: usize) -> impl Fn(String) -> ParseError {
    move |message| ParseError { line, message }
}

/// The lines that hold more than a comment, with their numbers.
fn lines(text: &str) -> Peekable<impl Iterator<Item = (usize, &str)>> {
    let code = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(|l| l.split(';').next().unwrap_or(l).trim());
    (1..).zip(code).filter(|line| !line.1.is_empty()).peekable()
}

/// Takes the next kernel from the `lines` of `text`.
fn kernel<'a>(
    lines: &mut Peekable<impl Iterator<Item = (usize, &'a str)>>,
    text: &str,
) -> Result<Kernel, ParseError> {
    let (first, version) = lines.next().unwrap_or((1, ""));
    check_version(version).map_err(at(first))?;

    let (mut kernel, mut seen) = (Kernel::empty(), Vec::new());
    while let Some((number, line)) = lines.next_if(|l| l.1.starts_with('.') && l.1 != ".end") {
        directive(&mut kernel, line, &mut seen).map_err(at(number))?;
    }
    let required = [".kernel", ".width", ".registers"];
    if let Some(name) = required.iter().find(|name| !seen.contains(name)) {
        return Err(at(first)(format!("the header has no `{name}`")));
    }

    let mut places = Vec::new();
    while let Some((number, line)) = lines.next_if(|line| line.1 != ".end") {
        let inst = instruction(line, kernel.width).map_err(at(number))?;
        kernel.code.push(inst);
        places.push(number);
    }
    if lines.next().is_none() {
        return Err(at(text.lines().count())("expected `.end`".into()));
    }
    validate(&kernel).map_err(|(index, message)| at(places[index])(message))?;
    Ok(kernel)
}

fn check_version(line: &str) -> Parsed<()> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["simd-gpu", version] if (1..=VERSION).contains(&number(version)?) => Ok(()),
        ["simd-gpu", version] => Err(format!(
            "this is version {version} of the text form, and the latest known is {VERSION}"
        )),
        _ => Err(format!("expected `simd-gpu {VERSION}`")),
    }
}

/// Applies one line of the header, and notes its name.
fn directive<'a>(kernel: &mut Kernel, line: &'a str, seen: &mut Vec<&'a str>) -> Parsed<()> {
    let words: Vec<_> = line.split_whitespace().collect();
    let at_most = |text, limit| match number(text)? {
        value if value <= limit => Ok(value),
        _ => Err(format!("`{}` may be at most {limit}", words[0])),
    };
    match words[..] {
        [".param", ty] | [".param", ty, "uniform"] => kernel.params.push(Param {
            ty: value_type(ty)?,
            uniform: words.len() == 3,
        }),
        [".result", ty] => kernel.results.push(value_type(ty)?),
        [name, ..] if !matches!(name, ".param" | ".result") && seen.contains(&name) => {
            return Err(format!("`{name}` is given twice"));
        }
        [".kernel", name] => kernel.name = name.to_owned(),
        [".width", lanes] => {
            let width = Width::with_lanes(number(lanes)?);
            kernel.width = width.ok_or("the width must be 8, 16 or 32")?;
        }
        [".registers", count] => kernel.registers = at_most(count, super::MAX_REGISTERS)?,
        [".peak", count] => kernel.peak_registers = number(count)?,
        [".slots", bytes] => kernel.slot_bytes = at_most(bytes, super::MAX_SCRATCH_BYTES)?,
        [".spills", bytes] => kernel.spill_bytes = at_most(bytes, super::MAX_SCRATCH_BYTES)?,
        _ => return Err(format!("`{line}` is no directive")),
    }
    seen.push(words[0]);
    Ok(())
}

fn instruction(line: &str, width: Width) -> Parsed<Inst> {
    let (line, srcloc) = match line.split_once('@') {
        Some((line, place)) => match digits(place, 16) {
            Some(bits) => (line.trim_end(), SourceLoc::new(bits)),
            None => return Err(format!("`@{place}` is no source location")),
        },
        None => (line, SourceLoc::default()),
    };
    let unmasked = line.strip_suffix("{nomask}");
    let (predicate, line) = parenthesized(unmasked.unwrap_or(line));
    let (name, line) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let op = Op::parse(name).ok_or_else(|| format!("`{name}` is no operation"))?;
    let (size, line) = parenthesized(line);
    let (count, first) = match (size, op.shape().class) {
        (None, Class::Control) => (width.lanes() as u8, 0),
        (Some(_), Class::Control) => return Err(format!("`{op}` takes no channels")),
        (None, _) => return Err(format!("`{op}` needs its channels, such as `(8|M0)`")),
        (Some(size), _) => {
            let (count, first) = size.split_once("|M").unwrap_or((size, "0"));
            (number(count)?, number(first)?)
        }
    };
    let operands = line.split(',').filter(|_| !line.is_empty()).map(operand);
    let mut srcs = operands.collect::<Parsed<Vec<_>>>()?;
    let predicate = predicate.map(|text| -> Parsed<_> {
        let negation = text.strip_prefix('!');
        Ok(Predicate {
            source: operand(negation.unwrap_or(text))?,
            negated: negation.is_some(),
        })
    });
    Ok(Inst {
        op,
        channels: Channels {
            count,
            first,
            no_mask: unmasked.is_some(),
        },
        predicate: predicate.transpose()?,
        dst: (op.shape().has_dst && !srcs.is_empty()).then(|| srcs.remove(0)),
        srcs,
        srcloc,
    })
}

/// What is in the parentheses with which `text` starts, if it does, and the rest.
fn parenthesized(text: &str) -> (Option<&str>, &str) {
    match text
        .trim()
        .strip_prefix('(')
        .and_then(|t| t.split_once(')'))
    {
        Some((inside, rest)) => (Some(inside.trim()), rest.trim()),
        None => (None, text.trim()),
    }
}

fn operand(text: &str) -> Parsed<Operand> {
    let text = text.trim();
    let Some((body, ty)) = text.rsplit_once(':') else {
        let flag = text.strip_prefix('f').and_then(|n| digits(n, 10));
        return flag
            .map(Operand::Flag)
            .ok_or_else(|| format!("`{text}` is no operand"));
    };
    if let Some(address) = body.strip_prefix("r[").and_then(|b| b.strip_suffix(']')) {
        Ok(Operand::Indirect(region(address)?, element_type(ty)?))
    } else if body.starts_with('r') {
        region(text).map(Operand::Region)
    } else {
        immediate(body, element_type(ty)?).ok_or_else(|| format!("`{body}` is no `{ty}`"))
    }
}

fn region(text: &str) -> Parsed<Region> {
    let fields = || {
        let (register, rest) = text.strip_prefix('r')?.split_once('.')?;
        let (offset, rest) = rest.split_once('<')?;
        Some((register, offset, rest.split_once(">:")?))
    };
    let (register, offset, (stride, ty)) =
        fields().ok_or_else(|| format!("`{text}` is no region, such as `r2.0<1>:ud`"))?;
    Ok(Region {
        register: number(register)?,
        offset: number(offset)?,
        stride: number(stride)?,
        ty: element_type(ty)?,
    })
}

/// Hexadecimal digits give the bits, and decimal ones the value.
fn immediate(text: &str, ty: Ty) -> Option<Operand> {
    let bits = match (text.strip_prefix("0x"), ty) {
        (Some(hex), _) => digits(hex, 16)?,
        _ if text.starts_with('+') => return None,
        (None, Ty::F) => text
            .parse()
            .ok()
            .filter(|x: &f32| x.is_finite())?
            .to_bits()
            .into(),
        (None, Ty::Df) => text.parse().ok().filter(|x: &f64| x.is_finite())?.to_bits(),
        (None, _) => {
            let value: i128 = text.parse().ok()?;
            (ty.extend(value as u64) == value).then_some(value as u64 & ty.ones())?
        }
    };
    (bits <= ty.ones()).then_some(Operand::Imm(bits, ty))
}

fn element_type(name: &str) -> Parsed<Ty> {
    let row = TYPE_NAMES.iter().find(|row| row.1 == name);
    row.map(|row| row.0)
        .ok_or_else(|| format!("`{name}` is no element type"))
}

fn value_type(name: &str) -> Parsed<Type> {
    VALUE_TYPES
        .parse(name)
        .ok_or_else(|| format!("`{name}` is no scalar type of at most 64 bits"))
}

fn number<T: TryFrom<u64>>(text: &str) -> Parsed<T> {
    digits(text, 10).ok_or_else(|| format!("`{text}` is not a number in range"))
}
