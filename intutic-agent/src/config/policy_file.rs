//! The list of a policy file's sections, and the parsing and merging of whole files.

use toml::de::DeTable;

use super::diagnostic::Diagnostic;
use super::merge::{Layer, Merge};
use super::reader::{self, Field, Reader, Table};
use super::sections::Section;
use super::sections::access::{
    EgressSection, EnvSection, FilesSection, NetworkSection, ResourcesSection,
};
use super::sections::budget::{BudgetSection, PricesSection};
use super::sections::commands::CommandsSection;
use super::sections::credentials::CredentialsSection;
use super::sections::declarations::{ActionsSection, ToolsSection};
use super::sections::detectors::DetectorsSection;
use super::sections::dlp::DlpSection;
use super::sections::gate::GateSection;
use super::sections::git::GitSection;
use super::sections::limits::LimitsSection;
use super::sections::locks::LocksSection;
use super::sections::oversight::{ApprovalsSection, AuditSection, SnapshotsSection};
use super::sections::state::StateSection;
use super::source::Source;

const FORMAT_VERSION: usize = 1;

/// Defines [`PolicyFile`] from one list, so that no section can be read and then not merged.
macro_rules! sections {
    ($($name:ident: $section:ty,)*) => {
        /// What one file says, or what several add up to. A field is named as in the file.
        #[derive(Default)]
        pub(super) struct PolicyFile {
            $(pub(super) $name: $section,)*
        }

        pub(super) const TABLES: &[Table] = &[
            Table { name: None, keys: &["version", $(stringify!($name),)*] },
            $(Table { name: Some(stringify!($name)), keys: <$section>::KEYS },)*
        ];

        impl PolicyFile {
            fn read_sections(reader: &mut Reader<'_>, top: Vec<Field<'_>>) -> Self {
                let [_version, $($name,)*] =
                    reader.by_key(top, &["version", $(stringify!($name),)*]);
                Self { $($name: read_section(reader, $name),)* }
            }

            /// Adds `file` as far as `layer` permits. Returns what was left out, by section.
            pub(super) fn merge(&mut self, file: &Self, layer: Layer) -> Vec<Vec<String>> {
                vec![$(merge_section(&mut self.$name, &file.$name, layer),)*]
            }
        }
    };
}

// Notes about what was left out follow this order. So does the search for where a key belongs.
sections! {
    egress: EgressSection,
    files: FilesSection,
    env: EnvSection,
    network: NetworkSection,
    resources: ResourcesSection,
    limits: LimitsSection,
    detectors: DetectorsSection,
    dlp: DlpSection,
    credentials: CredentialsSection,
    git: GitSection,
    budget: BudgetSection,
    prices: PricesSection,
    state: StateSection,
    commands: CommandsSection,
    gate: GateSection,
    actions: ActionsSection,
    tools: ToolsSection,
    approvals: ApprovalsSection,
    audit: AuditSection,
    snapshots: SnapshotsSection,
    locks: LocksSection,
}

fn read_section<S: Section>(reader: &mut Reader<'_>, table: Option<Field<'_>>) -> S {
    table.map(|table| S::read(reader, table)).unwrap_or_default()
}

fn merge_section<S: Section>(merged: &mut S, file: &S, layer: Layer) -> Vec<String> {
    let mut merge = Merge { layer, left_out: Vec::new() };
    merged.merge(file, &mut merge);
    merge.left_out
}

impl PolicyFile {
    /// Returns what could be read, and an error for everything else.
    pub(super) fn parse(source: &Source) -> (Self, Vec<Diagnostic>) {
        let mut reader = Reader::new(source, TABLES);
        let policy = match DeTable::parse(&source.text) {
            Ok(document) => Self::read(&mut reader, reader::fields(document.get_ref())),
            Err(error) => {
                let offset = error.span().map_or(0, |span| span.start);
                let cause = match error.message().trim() {
                    "duplicate key" => "this name is already used above, so merge the two",
                    other => other,
                };
                let hint = pasting_hint(&source.text, offset).unwrap_or(cause);
                reader.error(offset, format!("this is not TOML; {hint}"));
                Self::default()
            }
        };
        (policy, reader.errors)
    }

    fn read(reader: &mut Reader<'_>, top: Vec<Field<'_>>) -> Self {
        // The version is checked first, so that a newer file's keys are not reported as typos.
        if let Some(field) = top.iter().find(|field| reader::is_word(field.key, "version"))
            && let Some(version) = reader.count(*field).filter(|n| *n != FORMAT_VERSION)
        {
            let problem =
                format!("this intutic reads policies of version {FORMAT_VERSION}, not {version}");
            reader.error(field.offset, problem);
            return Self::default();
        }
        Self::read_sections(reader, top)
    }
}

/// Recognises what copying from a web page or a document leaves on the line at `offset`.
fn pasting_hint(text: &str, offset: usize) -> Option<&'static str> {
    let start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
    match text[start..].lines().next()? {
        line if line.starts_with("```") => Some("remove the Markdown fence"),
        line if line.contains('\u{a0}') => Some("replace the no-break space by a plain one"),
        line if line.contains(['“', '”', '‘', '’']) => Some("use straight quotes"),
        _ => None,
    }
}
