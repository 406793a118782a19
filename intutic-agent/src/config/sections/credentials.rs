//! `[[credentials]]`: environment variables that the agent can use without seeing their values.

use intutic_dlp::{Binding, Vault};

use super::Section;
use crate::config::merge::{Layer, Merge};
use crate::config::reader::{Field, Reader};

pub(crate) const CREDENTIAL_KEYS: [&str; 3] = ["variable", "hosts", "header"];

/// If two entries name the same variable, the later one applies.
#[derive(Default)]
pub(crate) struct CredentialsSection(pub(crate) Vec<Credential>);

#[derive(Clone, PartialEq)]
pub(crate) struct Credential {
    pub(crate) variable: String,
    hosts: Vec<String>,
    header: Option<String>,
    pub(crate) is_managed: bool,
}

impl Section for CredentialsSection {
    const KEYS: &[&str] = &[];

    fn read(reader: &mut Reader<'_>, list: Field<'_>) -> Self {
        Self(list.items().into_iter().filter_map(|entry| Credential::read(reader, entry)).collect())
    }

    fn merge(&mut self, Self(file): &Self, merge: &mut Merge) {
        let describe = |credential: &Credential| format!("bind {}", credential.variable);
        match merge.layer {
            Layer::Primary | Layer::Trusted | Layer::Untrusted => {
                merge.grants(&mut self.0, file, describe);
            }
            // No other file may send a managed variable to different hosts.
            Layer::Managed { .. } => {
                let is_managed =
                    |entry: &mut Credential| file.iter().any(|it| it.variable == entry.variable);
                let replaced = self.0.extract_if(.., is_managed).filter(|it| {
                    !file.iter().any(|own| {
                        (&own.variable, &own.hosts, &own.header)
                            == (&it.variable, &it.hosts, &it.header)
                    })
                });
                merge.left_out.extend(replaced.map(|credential| describe(&credential)));
                self.0.extend_from_slice(file);
            }
        }
    }
}

impl Credential {
    fn read(reader: &mut Reader<'_>, entry: Field<'_>) -> Option<Self> {
        let earlier_errors = reader.errors.len();
        let [variable, hosts, header] = reader.table(entry, &CREDENTIAL_KEYS);
        reader.require(entry, "variable", variable);
        reader.require(entry, "hosts", hosts);
        let credential = Self {
            variable: reader.text(variable).unwrap_or_default().trim().to_owned(),
            hosts: reader.texts(hosts),
            header: reader.text(header).map(|header| header.trim().to_owned()),
            is_managed: reader.is_managed,
        };
        if reader.errors.len() > earlier_errors {
            return None;
        }
        // A made-up value lets us report a mistake even on a machine where the variable is not set.
        let trial = Vault::new([credential.binding("value".to_owned())], &[]);
        trial.map(|_| credential).map_err(|e| reader.error(entry.offset, e.to_string())).ok()
    }

    pub(crate) fn binding(&self, value: String) -> Binding {
        let Self { variable, hosts, header, is_managed: _ } = self.clone();
        Binding { variable, value, hosts, header }
    }
}
