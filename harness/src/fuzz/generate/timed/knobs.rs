//! The named choices of which a timed case is made, so that it can be described and simplified.

use crate::fuzz::dice::Dice;
use anyhow::{Context, Error, Result, anyhow, bail};
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;

/// What stands for a case: `7` draws every knob from that seed, and `7:lag=3,n=100` sets two and
/// leaves the others at their defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub seed: u64,
    settings: Option<BTreeMap<String, String>>,
}

impl Recipe {
    pub fn drawn(seed: u64) -> Self {
        let settings = None;
        Self { seed, settings }
    }
}

impl FromStr for Recipe {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (seed, settings) = text.split_once(':').unzip();
        let setting = |text: &str| match text.split_once('=') {
            Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
            None => bail!("`{text}` is not of the form `knob=value`"),
        };
        let settings = settings.map(|text| text.split_terminator(',').map(setting).collect());
        Ok(Self {
            seed: (seed.unwrap_or(text).parse()).context("a case starts with its seed")?,
            settings: settings.transpose()?,
        })
    }
}

impl Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.seed)?;
        let Some(settings) = &self.settings else {
            return Ok(());
        };
        let settings = settings.iter().map(|(k, value)| format!("{k}={value}"));
        write!(f, ":{}", Vec::from_iter(settings).join(","))
    }
}

/// A choice that was made.
struct Knob {
    name: &'static str,
    value: String,
    default: String,
    /// The values to try in its place, simplest first.
    simpler: Vec<String>,
}

/// Answers a generator's questions from a recipe, and keeps the answers.
pub struct Knobs {
    recipe: Recipe,
    pub dice: Dice,
    made: Vec<Knob>,
}

impl Knobs {
    pub fn new(recipe: &Recipe) -> Self {
        Self {
            recipe: recipe.clone(),
            dice: Dice::new(recipe.seed),
            made: Vec::new(),
        }
    }

    /// Dice for the choices that have no knob. They are the same however the knobs are set.
    pub fn fixed_dice(&self) -> Dice {
        Dice::new(!self.recipe.seed)
    }

    fn turn(&mut self, name: &'static str, default: String, drawn: String) -> &mut Knob {
        let value = match &self.recipe.settings {
            Some(settings) => settings.get(name).unwrap_or(&default).clone(),
            None => drawn,
        };
        self.made.push(Knob {
            name,
            simpler: Vec::from_iter((value != default).then(|| default.clone())),
            value,
            default,
        });
        self.made.last_mut().expect("it was just added")
    }

    /// One of these pairs of weight and item. The first is the default.
    pub fn pick<T: Clone + Display>(&mut self, name: &'static str, of: &[(u32, T)]) -> Result<T> {
        let drawn = self.dice.weighted(of).to_string();
        let knob = self.turn(name, of[0].1.to_string(), drawn);
        find(name, &knob.value, of.iter().map(|(_, item)| item))
    }

    /// A switch that is drawn with this percentage, and off by default.
    pub fn flag(&mut self, name: &'static str, chance: u32) -> Result<bool> {
        Ok(self.pick(name, &[(100 - chance, "no"), (chance, "yes")])? == "yes")
    }

    /// Any number in `range`. It is drawn from pairs of weight and number, whose first is the default.
    pub fn number(
        &mut self,
        name: &'static str,
        range: RangeInclusive<i64>,
        usual: &[(u32, i64)],
    ) -> Result<i64> {
        let drawn = self.dice.weighted(usual).to_string();
        parse(self.turn(name, usual[0].1.to_string(), drawn), range)
    }

    /// A size. Reducing leaves it alone, since at another size a loop loses for other reasons.
    pub fn size(&mut self, name: &'static str, drawn: i64) -> Result<i64> {
        let knob = self.turn(name, "1".to_owned(), drawn.to_string());
        knob.simpler.clear();
        parse(knob, 1..=1 << 24)
    }

    /// Any list of `items`, written with `+` between them. Reducing drops one at a time.
    pub fn list<T: Clone + Display>(
        &mut self,
        name: &'static str,
        items: &[T],
        [default, drawn]: [&[T]; 2],
    ) -> Result<Vec<T>> {
        let text = |list: &[T]| Vec::from_iter(list.iter().map(T::to_string)).join("+");
        let knob = self.turn(name, text(default), text(drawn));
        let words = knob.value.split_terminator('+');
        let list = words.map(|word| find(name, word, items.iter()));
        let list = list.collect::<Result<Vec<_>>>()?;
        let without = |at: usize| text(&[&list[..at], &list[at + 1..]].concat());
        knob.simpler = (0..list.len()).map(without).collect();
        Ok(list)
    }

    /// Fails if the recipe sets a knob for which the generator did not ask.
    pub fn check_all_used(&self) -> Result<()> {
        let mut names = self.recipe.settings.iter().flat_map(BTreeMap::keys);
        match names.find(|name| self.made.iter().all(|knob| knob.name != *name)) {
            Some(name) => bail!("this case has no knob `{name}`"),
            None => Ok(()),
        }
    }

    /// The recipe that names each knob that is not at its default.
    pub fn spelled_out(&self) -> Recipe {
        self.with(|knob| &knob.value)
    }

    /// The recipes that differ from this one in one knob, and are simpler.
    pub fn simpler(&self) -> Vec<Recipe> {
        let edits = self.made.iter();
        let edits = edits.flat_map(|knob| knob.simpler.iter().map(|value| (knob.name, value)));
        let edit = |(name, value)| self.with(|k| if k.name == name { value } else { &k.value });
        edits.map(edit).collect()
    }

    fn with<'a>(&'a self, value: impl Fn(&'a Knob) -> &'a String) -> Recipe {
        let set = self.made.iter().filter(|knob| *value(knob) != knob.default);
        let settings = set.map(|knob| (knob.name.to_owned(), value(knob).clone()));
        Recipe {
            seed: self.recipe.seed,
            settings: Some(settings.collect()),
        }
    }
}

fn parse(knob: &Knob, range: RangeInclusive<i64>) -> Result<i64> {
    let number = knob.value.parse().ok().filter(|n| range.contains(n));
    let (name, least, most) = (knob.name, range.start(), range.end());
    number.ok_or_else(|| anyhow!("`{name}` is a number from {least} to {most}"))
}

fn find<'a, T: Clone + Display + 'a>(
    name: &str,
    word: &str,
    items: impl Iterator<Item = &'a T> + Clone,
) -> Result<T> {
    let found = items.clone().find(|item| item.to_string() == word);
    let words = || Vec::from_iter(items.map(T::to_string)).join(", ");
    (found.cloned()).ok_or_else(|| anyhow!("`{name}` takes {}, and not `{word}`", words()))
}
