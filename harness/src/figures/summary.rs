//! Cuts the tables that `bench` prints down to what the manual shows.

use crate::bench::table::Table;

pub(super) const MEAN: &str = "Geometric mean";
/// The other rows that stand for their whole table.
const TOTALS: [&str; 2] = ["Mean ratio", "Highest"];

/// The rows of each table in `markdown`, from its headings on.
pub(super) fn tables(markdown: &str) -> Vec<Vec<Vec<&str>>> {
    let lines = Vec::from_iter(markdown.lines().map(str::trim));
    let runs = lines.split(|line| !line.starts_with('|'));
    let tables = runs.filter(|run| run.len() > 2).map(|run| {
        let rows = run[..1].iter().chain(&run[2..]);
        Vec::from_iter(rows.map(|row| {
            let row = row[1..].strip_suffix('|').unwrap_or(&row[1..]);
            Vec::from_iter(row.split('|').map(str::trim))
        }))
    });
    let is_even = |rows: &Vec<Vec<&str>>| rows.iter().all(|row| row.len() == rows[0].len());
    tables.filter(is_even).collect()
}

/// The number that a cell starts with.
pub(super) fn figure(cell: &str) -> Option<f64> {
    cell.split(' ').next()?.parse().ok()
}

/// A table with geometric means becomes a row for each of them, with its lowest and highest figure.
/// One with other totals keeps only those, and any other stays whole.
pub fn of(markdown: &str) -> Vec<String> {
    let summarize = |rows: &Vec<Vec<&str>>| {
        let table = match rows.iter().position(|row| row[0] == MEAN) {
            Some(end @ 1..) => ranges(&rows[0], &rows[1..end], &rows[end]),
            _ => totals(&rows[0], &rows[1..]),
        };
        table.to_string().trim_end().to_owned()
    };
    tables(markdown).iter().map(summarize).collect()
}

fn ranges(headings: &[&str], rows: &[Vec<&str>], means: &[&str]) -> Table {
    // A word among the means, such as a size, tells tables of one suite apart.
    let words = (means[1..].iter()).filter(|cell| !cell.is_empty() && figure(cell).is_none());
    let title = words.fold(headings[0].to_owned(), |title, word| {
        format!("{title}, {word}")
    });
    let title = format!("{title} ({})", rows.len());
    let mut table = Table::new(&[&title, MEAN, "Lowest", "Highest"]).with_text_in(&[2, 3]);
    for column in (1..means.len()).filter(|&column| figure(means[column]).is_some()) {
        let figures = (rows.iter()).filter_map(|row| Some((figure(row[column])?, row[0])));
        let order = |a: &(f64, &str), b: &(f64, &str)| a.0.total_cmp(&b.0);
        let [lowest, highest] = [figures.clone().min_by(order), figures.max_by(order)].map(|end| {
            end.map_or_else(String::new, |(figure, name)| {
                format!("{figure:.2} `{}`", name.trim_end_matches([' ', '†']))
            })
        });
        table.push([
            headings[column].to_owned(),
            means[column].to_owned(),
            lowest,
            highest,
        ]);
    }
    table
}

fn totals(headings: &[&str], rows: &[Vec<&str>]) -> Table {
    let is_total = |row: &Vec<&str>| TOTALS.contains(&row[0]);
    let has_totals = rows.iter().any(is_total);
    let mut table = Table::new(headings);
    for row in rows.iter().filter(|row| !has_totals || is_total(row)) {
        table.push(Vec::from_iter(row.iter().map(ToString::to_string)));
    }
    table
}
