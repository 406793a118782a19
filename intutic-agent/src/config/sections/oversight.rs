//! `[approvals]`, `[audit]` and `[snapshots]`: how a person reviews a run, and undoes it.

use std::time::Duration;

use intutic_actions::spells_request;
use intutic_policy::{ManagedHolds, StandingAnswer, StandingAnswers};
use serde::{Deserialize, Serialize};

use super::Section;
use crate::config::merge::{Layer, Merge};
use crate::config::reader::{Field, Reader};
use crate::config::{Collector, Webhook, destinations};
use crate::evidence_store::Location;
use crate::support::units;

const APPROVALS: [&str; 4] = ["wait", "expire", "always", "never"];
const AUDIT: [&str; 6] = ["retention", "otlp", "upload", "webhook", "prompts", "diffs"];
const SNAPSHOTS: [&str; 3] = ["retention", "max_size", "max_file_size"];

const DEFAULT_EXPIRY: Duration = Duration::from_hours(1);

#[derive(Default)]
pub(crate) struct ApprovalsSection {
    wait: Option<Duration>,
    expire: Option<Duration>,
    pub(crate) standing: StandingAnswers,
}

impl Section for ApprovalsSection {
    const KEYS: &[&str] = &APPROVALS;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [wait, expire, always, never] = reader.table(table, &APPROVALS);
        let file = reader.file().to_owned();
        let answer = |text: &str| match text.trim() {
            "" => Err("write an action in quotes, as `intutic approvals` shows it"),
            line => Ok(StandingAnswer { line: line.to_owned(), file: file.clone() }),
        };
        let (always, never) = (reader.each(always, answer), reader.each(never, answer));
        Self {
            wait: reader.one(wait, units::wait),
            expire: reader.one(expire, units::duration),
            standing: StandingAnswers { always, never, ..StandingAnswers::default() },
        }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { wait, expire, standing: StandingAnswers { always, never, managed_holds: _ } } =
            file;
        // This needs no trust, because a call runs only if it is approved, however long it waits.
        merge.preference(&mut self.wait, *wait);
        merge.limit(&mut self.expire, *expire, DEFAULT_EXPIRY, "expire");
        merge.grants(&mut self.standing.always, always, describe_approval);
        merge.restrictions(&mut self.standing.never, never);
    }
}

impl ApprovalsSection {
    /// Removes the other files' approvals of what the `managed` policy holds, and describes them.
    pub(crate) fn keep_holds(&mut self, managed: &Self, holds: ManagedHolds) -> Vec<String> {
        self.standing.managed_holds = holds;
        let overridden = self.standing.always.extract_if(.., |answer| {
            holds.include(spells_request(&answer.line)) && !managed.standing.always.contains(answer)
        });
        overridden.map(|answer| describe_approval(&answer)).collect()
    }
}

fn describe_approval(answer: &StandingAnswer) -> String {
    format!("always approve `{}`", answer.line)
}

#[derive(Default)]
pub(crate) struct AuditSection {
    retention: Option<Duration>,
    otlp: Option<Collector>,
    upload: Option<Location>,
    webhook: Option<Webhook>,
    prompts: Option<bool>,
    diffs: Option<bool>,
}

impl Section for AuditSection {
    const KEYS: &[&str] = &AUDIT;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [retention, otlp, upload, webhook, prompts, diffs] = reader.table(table, &AUDIT);
        Self {
            retention: reader.one(retention, duration_or_forever),
            otlp: reader.one(otlp, str::parse),
            upload: reader.parsed_text(upload, destinations::store),
            webhook: reader.parsed_text(webhook, str::parse),
            prompts: reader.switch(prompts),
            diffs: reader.switch(diffs),
        }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { retention, otlp, upload, webhook, prompts, diffs } = file;
        // Any file may keep prompts out of the record, and only the managed one can put them back.
        if *prompts == Some(false) {
            self.prompts = Some(false);
        } else if matches!(merge.layer, Layer::Managed { .. }) {
            merge.protected_value(&mut self.prompts, prompts.as_ref(), |_| {
                "audit.prompts".to_owned()
            });
        }
        // A managed section replaces the others whole, so a key that it omits gets its default.
        let replaces_all = matches!(merge.layer, Layer::Managed { .. })
            && (retention.is_some() || otlp.is_some() || upload.is_some() || webhook.is_some());
        merge_audit_key(merge, &mut self.retention, retention.as_ref(), replaces_all, |_| {
            "the retention of evidence".to_owned()
        });
        merge_audit_key(merge, &mut self.diffs, diffs.as_ref(), replaces_all, |_| {
            "audit.diffs".to_owned()
        });
        merge_audit_key(merge, &mut self.otlp, otlp.as_ref(), replaces_all, |collector| {
            format!("export to {collector}")
        });
        merge_audit_key(merge, &mut self.upload, upload.as_ref(), replaces_all, |store| {
            format!("upload to {store}")
        });
        merge_audit_key(merge, &mut self.webhook, webhook.as_ref(), replaces_all, |webhook| {
            format!("the webhook at {webhook}")
        });
    }
}

fn merge_audit_key<T: Clone + PartialEq>(
    merge: &mut Merge,
    merged: &mut Option<T>,
    file: Option<&T>,
    replaces_all: bool,
    describe: impl Fn(&T) -> String,
) {
    if replaces_all && file.is_none() {
        merge.left_out.extend(merged.take().as_ref().map(describe));
    } else {
        merge.protected_value(merged, file, describe);
    }
}

#[derive(Default)]
pub(crate) struct SnapshotsSection {
    retention: Option<Duration>,
    max_size: Option<u64>,
    max_file_size: Option<u64>,
}

impl Section for SnapshotsSection {
    const KEYS: &[&str] = &SNAPSHOTS;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [retention, max_size, max_file_size] = reader.table(table, &SNAPSHOTS);
        Self {
            retention: reader.one(retention, duration_or_forever),
            max_size: reader.one(max_size, units::size),
            max_file_size: reader.one(max_file_size, units::size),
        }
    }

    /// Any change needs trust: a lower value loses the user's work, and a higher one fills the
    /// disk.
    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let (Self { retention, max_size, max_file_size }, default) =
            (file, SnapshotLimits::default());
        // With the defaults filled in, a file that only repeats them changes nothing.
        self.retention.get_or_insert(default.retention);
        self.max_size.get_or_insert(default.max_size);
        self.max_file_size.get_or_insert(default.max_file_size);
        merge.protected_value(&mut self.retention, retention.as_ref(), |_| {
            "snapshots.retention".to_owned()
        });
        merge.protected_value(&mut self.max_size, max_size.as_ref(), |_| {
            "snapshots.max_size".to_owned()
        });
        merge.protected_value(&mut self.max_file_size, max_file_size.as_ref(), |_| {
            "snapshots.max_file_size".to_owned()
        });
    }
}

fn duration_or_forever(text: &str) -> Result<Duration, &'static str> {
    if text.trim().eq_ignore_ascii_case("forever") {
        return Ok(Duration::MAX);
    }
    units::duration(text).or(Err("write a time with its unit, such as 90d, or forever"))
}

/// The settings in force, from all three sections.
#[derive(Clone, Default)]
pub(crate) struct Oversight {
    /// How long the response stream is paused while a call waits for approval.
    pub(crate) wait: Option<Duration>,
    expire: Option<Duration>,
    /// How long evidence is kept. Both `None` and [`Duration::MAX`] mean for ever.
    pub(crate) retention: Option<Duration>,
    pub(crate) otlp: Option<Collector>,
    pub(crate) upload: Option<Location>,
    pub(crate) webhook: Option<Webhook>,
    pub(crate) prompts_off: bool,
    pub(crate) diffs_off: bool,
    pub(crate) snapshots: SnapshotLimits,
}

impl Oversight {
    pub(crate) fn new(
        ApprovalsSection { wait, expire, standing: _ }: ApprovalsSection,
        AuditSection { retention, otlp, upload, webhook, prompts, diffs }: AuditSection,
        snapshots: SnapshotsSection,
    ) -> Self {
        Self {
            wait,
            expire,
            retention,
            otlp,
            upload,
            webhook,
            prompts_off: prompts == Some(false),
            diffs_off: diffs == Some(false),
            snapshots: SnapshotLimits::new(snapshots),
        }
    }

    /// How long a request for approval stays open, and then how long the approval can be used.
    pub(crate) fn expiry(&self) -> Duration {
        self.expire.unwrap_or(DEFAULT_EXPIRY)
    }
}

/// How long snapshots are kept, and how much room they may take on disk. A copy is stored with
/// each session's snapshots, so the fields are part of a stored format.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct SnapshotLimits {
    /// [`Duration::MAX`] means for ever.
    pub(crate) retention: Duration,
    /// The total for all the snapshots of one workspace.
    pub(crate) max_size: u64,
    pub(crate) max_file_size: u64,
}

impl SnapshotLimits {
    fn new(SnapshotsSection { retention, max_size, max_file_size }: SnapshotsSection) -> Self {
        let default = Self::default();
        Self {
            retention: retention.unwrap_or(default.retention),
            max_size: max_size.unwrap_or(default.max_size),
            max_file_size: max_file_size.unwrap_or(default.max_file_size),
        }
    }
}

impl Default for SnapshotLimits {
    fn default() -> Self {
        let retention = Duration::from_hours(14 * 24);
        Self { retention, max_size: 10 << 30, max_file_size: 100 << 20 }
    }
}
