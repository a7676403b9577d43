//! `flyjib-harness chart`: draws the headline figures.
//!
//! It reads the manual's tables and not a run, so that the chart shows the very figures beside it.

use super::summary::{self, MEAN, figure};
use anyhow::{Context, Result, ensure};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const WIDTH: f64 = 860.0;
const LABELS: f64 = 250.0;
const MARGIN: f64 = 44.0;
const ROW: f64 = 22.0;

/// How a suite's tables start, and its name in the chart.
const SUITES: [(&str, &str); 3] = [
    ("Library (", "Real libraries"),
    ("Program (", "Ordinary programs"),
    ("Kernel (", "Loop kernels"),
];
/// A row's name in the tables and in the chart, and its colour.
const BARS: [(&str, &str, &str); 6] = [
    ("Speed-up", "Flyjib", "#0072b2"),
    ("Under epochs", "Flyjib, under epochs", "#56b4e9"),
    ("SIMD build", "LLVM's SIMD build, on stock", "#999"),
    ("Native", "Native code", "#999"),
    ("wasm2c", "wasm2c and clang", "#999"),
    ("V8", "V8", "#999"),
];

/// The command line of `chart`.
#[derive(clap::Args)]
pub struct Args {
    /// A Markdown file with tables from `figures`. The SVG goes to stdout
    file: PathBuf,
}

/// Prints the chart.
pub fn run(args: Args) -> Result<ExitCode> {
    let name = || args.file.display().to_string();
    let text = flyjib::cli::read_text(&args.file).with_context(name)?;
    write!(io::stdout(), "{}", draw(&text).with_context(name)?)?;
    Ok(ExitCode::SUCCESS)
}

struct Bar {
    label: &'static str,
    colour: &'static str,
    /// The mean, the lowest and the highest.
    ratios: [f64; 3],
}

/// An SVG with a bar for each mean of a speed-up. Of several tables that have one, the first counts.
pub fn draw(markdown: &str) -> Result<String> {
    let tables = summary::tables(markdown);
    let suites = SUITES.map(|(start, title)| (title, bars(&tables, start)));
    let ratios =
        || (suites.iter().flat_map(|suite| &suite.1)).flat_map(|bar| bar.ratios.map(f64::log2));
    ensure!(ratios().next().is_some(), "no table has means of speed-ups");
    let lowest = ratios().fold(-1.0, f64::min).floor();
    let highest = ratios().fold(1.0, f64::max).ceil();
    let scale = (WIDTH - LABELS - MARGIN) / (highest - lowest);
    let x = |ratio: f64| LABELS + (ratio.log2() - lowest) * scale;

    let (mut rows, mut y) = (String::new(), MARGIN);
    for (title, bars) in suites.iter().filter(|suite| !suite.1.is_empty()) {
        y += ROW;
        rows += &label(12.0, y, "font-weight='bold'", title);
        for bar in bars {
            y += ROW;
            rows += &bar.draw(y, x);
        }
        y += ROW / 2.0;
    }
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='24'>Speed-up over stock Wasmtime. A bar is the geometric mean, and a line runs from the lowest to the highest.</text>\n",
        y + 30.0
    );
    for tick in (lowest as i32..=highest as i32).map(|power| 2_f64.powi(power)) {
        let (at, colour) = (x(tick), if tick == 1.0 { "#555" } else { "#ddd" });
        svg += &format!("<path d='M{at:.1} {MARGIN}V{y}' stroke='{colour}'/>\n");
        svg += &label(at, y + 18.0, "text-anchor='middle'", &format!("{tick}×"));
    }
    Ok(svg + &rows + "</svg>\n")
}

fn bars(tables: &[Vec<Vec<&str>>], start: &str) -> Vec<Bar> {
    let is_own = |rows: &&Vec<Vec<&str>>| matches!(rows[0][..], [title, MEAN, _, _] if title.starts_with(start));
    let bar = |(name, label, colour)| {
        let row = tables
            .iter()
            .filter(is_own)
            .flatten()
            .find(|row| row[0] == name)?;
        let ratio = |at: usize| figure(row[at]).filter(|ratio| ratio.is_normal() && *ratio > 0.0);
        Some(Bar {
            label,
            colour,
            ratios: [ratio(1)?, ratio(2)?, ratio(3)?],
        })
    };
    BARS.into_iter().filter_map(bar).collect()
}

impl Bar {
    fn draw(&self, y: f64, x: impl Fn(f64) -> f64) -> String {
        let ([mean, low, high], one) = (self.ratios.map(&x), x(1.0));
        let (middle, colour, figure) = (y - 4.0, self.colour, format!("{:.2}", self.ratios[0]));
        label(24.0, y, "fill='#333'", self.label)
            + &label(
                LABELS - 6.0,
                y,
                "text-anchor='end' font-weight='bold'",
                &figure,
            )
            + &format!(
                "<path d='M{one:.1} {middle}H{mean:.1}' stroke='{colour}' stroke-width='14'/>\n"
            )
            + &format!("<path d='M{low:.1} {middle}H{high:.1}' stroke='black'/>\n")
    }
}

fn label(x: f64, y: f64, style: &str, text: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' {style}>{text}</text>\n")
}
