//! `flyjib-harness chart`: draws the speed-ups in the Markdown tables that `bench` prints.
//!
//! It reads the tables and not a run, so that the chart in the manual shows the very figures beside it.

use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use std::process::ExitCode;

const WIDTH: f64 = 860.0;
const LABELS: f64 = 250.0;
const MARGIN: f64 = 50.0;
const ROW: f64 = 62.0;
/// Dots that would hide each other are spread over this many lines.
const LINES: usize = 5;

/// The command line of `chart`.
#[derive(clap::Args)]
pub struct Args {
    /// A Markdown file with tables from `bench`. The SVG goes to stdout
    file: PathBuf,
}

/// Prints the chart.
pub fn run(args: Args) -> Result<ExitCode> {
    let name = || args.file.display().to_string();
    let text = flyjib::cli::read_text(&args.file).with_context(name)?;
    print!("{}", draw(&text).with_context(name)?);
    Ok(ExitCode::SUCCESS)
}

/// The rows of a table up to a geometric mean.
struct Series {
    title: String,
    /// Each benchmark's name and speed-up, from the lowest.
    dots: Vec<(String, f64)>,
    mean: f64,
}

/// An SVG with a row for each table of `markdown` that has speed-ups, and a dot for each benchmark.
pub fn draw(markdown: &str) -> Result<String> {
    let all = read(markdown);
    ensure!(!all.is_empty(), "no table has speed-ups and their mean");
    let speed_ups = || all.iter().flat_map(|s| &s.dots).map(|dot| dot.1.log2());
    let lowest = speed_ups().fold(-1.0, f64::min).floor();
    let highest = speed_ups().fold(1.0, f64::max).ceil();
    let scale = (WIDTH - LABELS - MARGIN) / (highest - lowest);
    let x = |speed_up: f64| LABELS + (speed_up.log2() - lowest) * scale;
    let bottom = MARGIN + ROW * all.len() as f64;

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{LABELS}' y='24'>Speed-up over stock. A dot is a benchmark, and a bar the geometric mean.</text>\n",
        bottom + 30.0
    );
    for tick in (lowest as i32..=highest as i32).map(|power| 2_f64.powi(power)) {
        let (at, colour) = (x(tick), if tick == 1.0 { "#555" } else { "#ddd" });
        svg += &format!("<path d='M{at:.1} {MARGIN}V{bottom}' stroke='{colour}'/>\n");
        svg += &label(
            at,
            bottom + 18.0,
            "text-anchor='middle'",
            &format!("{tick}×"),
        );
    }
    for (row, series) in (0..).zip(&all) {
        svg += &series.draw(MARGIN + ROW * (f64::from(row) + 0.5), x);
    }
    Ok(svg + "</svg>\n")
}

impl Series {
    fn draw(&self, y: f64, x: impl Fn(f64) -> f64) -> String {
        let mut svg = label(12.0, y - 2.0, "font-weight='bold'", &self.title);
        let (low, high) = (self.dots[0].1, self.dots[self.dots.len() - 1].1);
        let range = format!("{:.2}×, from {low:.2} to {high:.2}", self.mean);
        svg += &label(12.0, y + 15.0, "fill='#555'", &range);
        for (index, (name, speed_up)) in self.dots.iter().enumerate() {
            let line = (2 * index % LINES) as f64 - (LINES / 2) as f64;
            let colour = if *speed_up < 1.0 {
                "#d55e00"
            } else {
                "#0072b2"
            };
            svg += &format!(
                "<circle cx='{:.1}' cy='{}' r='3.5' fill='{colour}' opacity='.7'><title>{}: {speed_up:.2}</title></circle>\n",
                x(*speed_up),
                y + 7.0 * line,
                escape(name),
            );
        }
        let (at, top) = (x(self.mean), y - 22.0);
        svg + &format!("<path d='M{at:.1} {top}v44' stroke='black' stroke-width='2'/>\n")
    }
}

fn label(x: f64, y: f64, style: &str, text: &str) -> String {
    format!("<text x='{x:.1}' y='{y}' {style}>{}</text>\n", escape(text))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

/// A series is named after the heading above it, and after its size if its mean has one.
fn read(markdown: &str) -> Vec<Series> {
    let (mut all, mut dots) = (Vec::new(), Vec::new());
    let (mut heading, mut column) = ("", None);
    for line in markdown.lines() {
        let Some(row) = line.strip_prefix('|') else {
            heading = line
                .strip_prefix('#')
                .map_or(heading, |h| h.trim_start_matches(['#', ' ']));
            column = None;
            dots.clear();
            continue;
        };
        let cells = Vec::from_iter(row.split('|').map(str::trim));
        column = column.or_else(|| cells.iter().position(|&cell| cell == "Speed-up"));
        let figure = |at| {
            cells
                .get(at)
                .and_then(|cell: &&str| cell.split(' ').next()?.parse().ok())
        };
        let Some(speed_up) = column.and_then(figure).filter(|&ratio: &f64| ratio > 0.0) else {
            continue;
        };
        if !cells[0].starts_with("Geometric mean") {
            dots.push((cells[0].to_owned(), speed_up));
        } else if !dots.is_empty() {
            dots.sort_by(|a, b| a.1.total_cmp(&b.1));
            let title = match cells[1] {
                size if size.is_empty() || column == Some(1) => heading.to_owned(),
                size => format!("{heading}, {size}"),
            };
            all.push(Series {
                title,
                dots: std::mem::take(&mut dots),
                mean: speed_up,
            });
        }
    }
    all
}
