//! The pass-control flags that every subcommand takes.

use crate::{Error, Options};

/// Which passes run.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Pass control")]
pub struct PassFlags {
    /// Use no plug-in at all
    #[arg(long, conflicts_with_all = ["passes", "skip_pass", "opt_bisect_limit"])]
    pub stock: bool,

    /// Run only these passes; `none` sends every function through the plug-in untouched
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub passes: Option<Vec<String>>,

    /// Leave a pass out
    #[arg(long, value_name = "PASS", value_delimiter = ',')]
    pub skip_pass: Vec<String>,

    /// Run Cranelift's verifier after each pass
    #[arg(long, conflicts_with = "stock")]
    pub verify_each: bool,

    /// Run only the first N steps, where a step is one pass on one function
    #[arg(long, value_name = "N")]
    pub opt_bisect_limit: Option<u64>,

    /// Leave a stack slot of more than N pieces in memory; 0 for no limit [default: 100]
    #[arg(long, value_name = "N", conflicts_with = "stock")]
    pub sroa_piece_limit: Option<usize>,

    /// Let a hub choose by flags among at most N targets, and by an index beyond [default: 32]
    #[arg(long, value_name = "N", conflicts_with = "stock")]
    pub hub_flag_limit: Option<u32>,

    /// Let a fast copy do about N instructions' work between two polls for an epoch [default: 524288]
    #[arg(long, value_name = "N", conflicts_with = "stock")]
    pub poll_work_limit: Option<u32>,
}

impl PassFlags {
    /// The optimizer's options, or none under `--stock`.
    pub fn options(&self) -> Result<Option<Options>, Error> {
        if self.stock {
            return Ok(None);
        }
        let mut options = match self.passes.as_deref() {
            None => Options::default(),
            Some([only]) if only == "none" => Options::default().no_passes(),
            Some(names) => Options::default().only(names)?,
        };
        for name in &self.skip_pass {
            options = options.skip(name)?;
        }
        if let Some(limit) = self.sroa_piece_limit {
            options = options.sroa_piece_limit(limit);
        }
        if let Some(limit) = self.hub_flag_limit {
            options = options.hub_flag_limit(limit);
        }
        if let Some(limit) = self.poll_work_limit {
            options = options.poll_work_limit(limit);
        }
        let options = options.verify_each(self.verify_each);
        Ok(Some(options.bisect_limit(self.opt_bisect_limit)))
    }
}
