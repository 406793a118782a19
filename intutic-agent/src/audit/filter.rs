//! Which rows of a timeline `show` and `tail` print.

use clap::Args;

use super::timeline::{Kind, Row, Tone};

#[derive(Args)]
pub(crate) struct RowFilter {
    /// Only rows of these kinds
    #[arg(long, value_enum, value_delimiter = ',', alias = "type")]
    pub(crate) kind: Vec<Kind>,
    /// Only rows about this host or its subdomains
    #[arg(long)]
    pub(crate) host: Option<String>,
    /// Only this agent's turns, calls and findings
    #[arg(long, value_name = "ID")]
    pub(crate) node: Option<String>,
    /// Only rows with this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub(crate) grep: Option<String>,
    /// Only what was found, held, refused or broken
    #[arg(long)]
    pub(crate) problems: bool,
}

impl RowFilter {
    pub(crate) fn is_empty(&self) -> bool {
        let Self { kind, host, node, grep, problems } = self;
        kind.is_empty() && !problems && [host, node, grep].iter().all(|own| own.is_none())
    }

    /// Whether `row` passes the filter. A row that marks damage to the log always does, since the
    /// lost records may have matched.
    pub(crate) fn admits(&self, row: &Row) -> bool {
        let is_below = |wanted: &String| {
            let rest = row.host.as_ref().and_then(|host| host.strip_suffix(&wanted.to_lowercase()));
            rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let says = |text: &String| {
            let text = text.to_lowercase();
            [row.title.as_str(), row.detail.as_str(), row.outcome.as_str(), row.shown_outcome()]
                .iter()
                .any(|own| own.to_lowercase().contains(&text))
        };
        row.kind == Kind::Break
            || (self.kind.is_empty() || self.kind.contains(&row.kind))
                && (!self.problems || row.tone >= Tone::Warning)
                && (self.node.is_none() || self.node == row.node)
                && self.host.as_ref().is_none_or(is_below)
                && self.grep.as_ref().is_none_or(says)
    }

    /// Keeps the rows that pass the filter. Unless `--kind` is given, their ancestors are kept too.
    pub(crate) fn apply(&self, rows: &mut Vec<Row>) {
        let mut wanted_above = 0;
        rows.reverse();
        rows.retain(|row| {
            let is_kept = self.admits(row) || self.kind.is_empty() && row.depth < wanted_above;
            wanted_above = if is_kept { row.depth } else { wanted_above };
            is_kept
        });
        rows.reverse();
    }
}
