//! Taking samples in turn, and summing them up in a way that outliers do not move.

use anyhow::Result;
use flyjib::cli::Progress;
use serde::Serialize;
use std::fmt;
use std::time::{Duration, Instant};

/// How many samples to take of each side.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effort {
    Exactly(u32),
    /// Fewer if they are slow, but at least one.
    UpTo(u32),
}

impl Effort {
    const PATIENCE: Duration = Duration::from_secs(10);

    /// The number that the user asked for, or else up to `default`.
    pub fn new(requested: Option<u32>, default: u32) -> Self {
        requested.map_or(Self::UpTo(default), Self::Exactly)
    }

    /// Samples sides `0..sides` in turn, and returns a series for each.
    ///
    /// The side that goes first rotates, so that none always finds the caches as another left them.
    pub fn interleave(
        self,
        sides: usize,
        mut sample: impl FnMut(usize) -> Result<Duration>,
    ) -> Result<Vec<Series>> {
        let (Self::Exactly(turns) | Self::UpTo(turns)) = self;
        let start = Instant::now();
        let mut series = vec![Series::default(); sides];
        for turn in 0..turns as usize {
            Progress::appear();
            for side in (0..sides).map(|position| (position + turn) % sides) {
                series[side].0.push(sample(side)?.as_secs_f64());
            }
            if matches!(self, Self::UpTo(_)) && start.elapsed() > Self::PATIENCE {
                break;
            }
        }
        Ok(series)
    }
}

/// One side's times in seconds, a sample for each turn.
#[derive(Clone, Debug, Default)]
pub(super) struct Series(Vec<f64>);

impl Series {
    pub fn median(&self) -> f64 {
        quartiles(self.0.clone())[1]
    }

    /// Divides turn by turn, which cancels whatever slowed a whole turn.
    pub fn over(&self, divisor: &Self) -> Ratio {
        let ratios = self.0.iter().zip(&divisor.0).map(|(a, b)| a / b);
        let [lower_quartile, median, upper_quartile] = quartiles(ratios.collect());
        Ratio {
            median,
            lower_quartile,
            upper_quartile,
            samples: self.0.len(),
        }
    }
}

pub(super) fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [0.25, 0.5, 0.75].map(|share| {
        let rank = share * (values.len() - 1) as f64;
        let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
        below + (above - below) * rank.fract()
    })
}

/// A ratio of times. It displays as the median, and half the range between the quartiles.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Ratio {
    pub median: f64,
    lower_quartile: f64,
    upper_quartile: f64,
    samples: usize,
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.2}", self.median)?;
        if self.samples > 1 {
            write!(
                f,
                " ±{:.2}",
                (self.upper_quartile - self.lower_quartile) / 2.0
            )?;
        }
        Ok(())
    }
}

/// The geometric mean, if every value is there.
pub(super) fn geometric_mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let logs: Vec<f64> = values
        .map(|value| value.map(f64::ln))
        .collect::<Option<_>>()?;
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_turn_and_an_outlier_do_not_move_the_ratio() {
        let stock = Series(vec![4.0, 40.0, 4.0, 4.0, 4.0]);
        let flyjib = Series(vec![2.0, 20.0, 2.0, 9.0, 2.0]);
        assert_eq!(stock.over(&flyjib).to_string(), "2.00 ±0.00");
    }

    #[test]
    fn quartiles_are_interpolated() {
        assert_eq!(quartiles(vec![4.0, 1.0, 3.0, 2.0]), [1.75, 2.5, 3.25]);
    }

    #[test]
    fn one_sample_claims_no_spread() {
        let ratio = Series(vec![3.0]).over(&Series(vec![2.0]));
        assert_eq!(ratio.to_string(), "1.50");
    }

    #[test]
    fn the_first_side_rotates() {
        let mut order = Vec::new();
        let sample = |side| {
            order.push(side);
            Ok(Duration::from_secs(side as u64))
        };
        let series = Effort::Exactly(3).interleave(3, sample).unwrap();
        assert_eq!(order, [0, 1, 2, 1, 2, 0, 2, 0, 1]);
        assert_eq!(series[2].0, [2.0; 3]);
    }

    #[test]
    fn a_mean_needs_every_value() {
        let mean = geometric_mean([Some(2.0), Some(8.0)].into_iter()).unwrap();
        assert!((mean - 4.0).abs() < 1e-12);
        assert_eq!(geometric_mean([Some(2.0), None].into_iter()), None);
        assert_eq!(geometric_mean([].into_iter()), None);
    }
}
