//! Chooses the sessions of a list, and says which could not be searched.

use std::collections::BTreeMap;
use std::path::Path;

use clap::Args;
use intutic_evidence::Grade;
use intutic_forge::Remote;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde::Serialize;

use super::brief::{Brief, Contact};
use super::fail_on::Class;
use super::integrity::Integrity;
use super::{REPORT_VERSION, ago};
use crate::support::terminal::counted;
use crate::support::units;

#[derive(Args, Default)]
pub(crate) struct SessionFilter {
    /// Only those that started within this time, such as 7d, or from this date on
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(crate) since: Option<Timestamp>,
    /// Only those that started longer ago than this time, or before this date
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(crate) until: Option<Timestamp>,
    /// Only those of this grade: inspected, proxy-only or degraded
    #[arg(long, value_name = "GRADE")]
    pub(crate) grade: Option<Grade>,
    /// Only those in which something was found, stopped or relayed unread, or that do not verify
    #[arg(long)]
    pub(crate) problems: bool,
    /// Only those that reached or were refused this host or a subdomain. It may have a :PORT
    #[arg(long)]
    pub(crate) host: Option<String>,
    /// Only those with this detector, category, rule, DLP pattern or class of --fail-on
    #[arg(long, value_name = "NAME")]
    pub(crate) finding: Option<String>,
    /// Only those of this user or signer
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<String>,
    /// Only those in this repository: its remote's address, or the end of one, such as team/app
    #[arg(long, value_name = "REMOTE")]
    pub(crate) repo: Option<String>,
    /// List at most this many
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub(crate) limit: usize,
    /// Skip this many of the newest
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) offset: usize,
}

#[derive(Serialize)]
pub(crate) struct Listing {
    version: u32,
    /// How many sessions match, on all pages.
    pub(crate) total: usize,
    /// How many there are, whatever the filter.
    #[serde(skip)]
    pub(crate) known: usize,
    /// Newest first.
    pub(crate) sessions: Vec<Brief>,
    /// The sessions that the filter left out, although their evidence cannot show that they do not
    /// match.
    pub(crate) unsearched: Vec<Unsearched>,
    pub(crate) notes: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Unsearched {
    pub(crate) id: String,
    pub(crate) integrity: Integrity,
}

/// A time that is given as how long ago it was, as a local date and time, or as RFC 3339.
pub(crate) fn moment(text: &str) -> Result<Timestamp, String> {
    let local = || TimeZone::system().to_timestamp(text.parse::<civil::DateTime>()?);
    let dated = text.parse().or_else(|_| local());
    units::duration(text)
        .map(ago)
        .or_else(|cause| dated.map_err(|_| format!("{cause}, or a date such as 2026-03-01")))
}

impl Listing {
    pub(super) fn new(
        mut all: Vec<Brief>,
        workspace: Option<&Path>,
        filter: &SessionFilter,
        mut notes: Vec<String>,
    ) -> Self {
        let known = all.len();
        notes.extend(filter.unknown_finding(&all));
        all.retain(|own| filter.is_in_time(own) && workspace.is_none_or(|at| may_be_in(own, at)));
        all.sort_unstable_by(|one, other| (other.started, &other.id).cmp(&(one.started, &one.id)));
        let (matching, others): (Vec<_>, Vec<_>) = all.into_iter().partition(filter.matcher());
        let unsearched = others.into_iter().filter(|own| !own.integrity.is_reliable());
        let unsearched = Vec::from_iter(
            unsearched.map(|Brief { id, integrity, .. }| Unsearched { id, integrity }),
        );
        notes.extend(note_on(&unsearched));
        let total = matching.len();
        let sessions = matching.into_iter().skip(filter.offset).take(filter.limit).collect();
        Self { version: REPORT_VERSION, total, known, sessions, unsearched, notes }
    }
}

impl SessionFilter {
    /// The destinations of a session that `--host` names.
    pub(crate) fn contacts<'a>(&self, brief: &'a Brief) -> impl Iterator<Item = &'a Contact> {
        let wanted = self.host.as_deref().map(host_and_port);
        brief.hosts.iter().filter(move |to| wanted.as_ref().is_some_and(|own| is_at(to, own)))
    }

    fn is_in_time(&self, brief: &Brief) -> bool {
        brief.started.is_none_or(|time| {
            self.since.is_none_or(|first| time >= first) && self.until.is_none_or(|end| time < end)
        })
    }

    fn matcher(&self) -> impl Fn(&Brief) -> bool {
        let host = self.host.as_deref().map(host_and_port);
        let repo = self.repo.as_deref().map(repository);
        move |brief| {
            let is_in = |wanted: &String| {
                let remote = brief.origin.git_remote.as_deref().map(repository);
                remote.is_some_and(|own| ends_with_part(&own, wanted, '/'))
            };
            let is_by = |wanted: &String| {
                let mut names = brief.signer.iter().chain(&brief.origin.user);
                names.any(|name| name.eq_ignore_ascii_case(wanted.trim()))
            };
            (self.grade.is_none() || brief.grade == self.grade)
                && (!self.problems || brief.problems != Some(0) || !brief.integrity.is_reliable())
                && host.as_ref().is_none_or(|own| brief.hosts.iter().any(|to| is_at(to, own)))
                && self.finding.as_ref().is_none_or(|name| has_finding(brief, name))
                && self.user.as_ref().is_none_or(is_by)
                && repo.as_ref().is_none_or(is_in)
        }
    }

    /// Rules and patterns can have any name, so a mistyped one is not an error. Its empty list must
    /// not pass for a clean result, though.
    fn unknown_finding(&self, all: &[Brief]) -> Option<String> {
        let name = self.finding.as_ref()?;
        let advice = name.parse::<Class>().err()?;
        (!all.iter().any(|own| has_finding(own, name)))
            .then(|| format!("no session has a finding, rule or pattern named {name:?}; {advice}"))
    }
}

/// A session whose evidence no longer tells its workspace is listed in each of them.
fn may_be_in(brief: &Brief, workspace: &Path) -> bool {
    let is_untold = !matches!(brief.integrity, Integrity::Verified | Integrity::Missing);
    workspace.as_os_str() == &*brief.workspace || brief.workspace.is_empty() && is_untold
}

fn has_finding(brief: &Brief, name: &str) -> bool {
    brief.findings.iter().any(|own| own.eq_ignore_ascii_case(name.trim()))
}

fn note_on(unsearched: &[Unsearched]) -> Option<String> {
    let mut counts = BTreeMap::<_, u64>::new();
    unsearched.iter().for_each(|own| *counts.entry(own.integrity).or_default() += 1);
    let kinds = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{kind}: {count}")));
    let sessions = counted(unsearched.len() as u64, "other session");
    (!kinds.is_empty()).then(|| {
        format!("{sessions} could not be searched, and may match too ({})", kinds.join(", "))
    })
}

/// Reads a host as people paste it: in any letter case, with a port, or as a whole URL.
fn host_and_port(text: &str) -> (String, Option<u16>) {
    let text = text.trim().to_lowercase();
    let text = text.split_once("://").map_or(&*text, |(_, rest)| rest);
    let text = text.split(['/', '?', '#']).next().and_then(|own| own.rsplit('@').next());
    let text = text.unwrap_or_default();
    let with_port = text.rsplit_once(':').and_then(|(host, port)| {
        let is_ipv6_address = host.contains(':') && !host.ends_with(']');
        Some((host, Some(port.parse().ok().filter(|_| !is_ipv6_address)?)))
    });
    let (host, port) = with_port.unwrap_or((text, None));
    (host.trim_start_matches('*').trim_matches(['.', '[', ']']).to_owned(), port)
}

fn is_at(to: &Contact, (host, port): &(String, Option<u16>)) -> bool {
    ends_with_part(to.host.trim_matches(['[', ']']), host, '.')
        && port.is_none_or(|port| port == to.port)
}

/// Spells a repository as `host/path`, whichever protocol, login and port its address has.
fn repository(text: &str) -> String {
    let text = text.trim().to_lowercase();
    let url = match (text.split_once("://"), text.split_once(':')) {
        (Some((_, rest)), _) => format!("https://{rest}"),
        (None, Some((_, rest))) if !starts_with_port(rest) => text.clone(),
        _ => format!("https://{text}"),
    };
    let Some(remote) = Remote::of_git_url(&url) else {
        let text = text.trim_matches('/');
        return text.strip_suffix(".git").unwrap_or(text).to_owned();
    };
    format!("{}/{}", host_and_port(&remote.authority()).0, remote.path())
}

fn starts_with_port(text: &str) -> bool {
    text.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok())
}

fn ends_with_part(whole: &str, end: &str, separator: char) -> bool {
    whole.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with(separator))
}

#[cfg(test)]
mod tests {
    use intutic_evidence::event::Origin;

    use super::*;

    #[test]
    fn a_repository_matches_however_its_remote_is_spelt() {
        for logged in ["git.example.com/Team/app", "git.example.com:8443/team/app"] {
            let origin = Origin { git_remote: Some(logged.to_owned()), ..Origin::default() };
            let brief = Brief { origin, ..Brief::default() };
            let matches = |repo: &str| {
                SessionFilter { repo: Some(repo.to_owned()), ..Default::default() }.matcher()(
                    &brief,
                )
            };
            for repo in [
                "https://git.example.com/team/app.git",
                "http://login@GIT.example.com:8080/team/app/",
                "ssh://git@git.example.com:2222/team/app.git",
                "git@git.example.com:team/app.git",
                "git://git.example.com/team/app",
                "git.example.com/team/app",
                "team/app",
                "app.git",
            ] {
                assert!(matches(repo), "{repo} is not {logged}");
            }
            for repo in ["example.com/team/app", "git@other.example.com:team/app", "pp", "team", ""]
            {
                assert!(!matches(repo), "{repo} is {logged}");
            }
        }
    }

    #[test]
    fn a_host_matches_with_its_subdomains_and_as_it_is_pasted() {
        let matches = |wanted: &str, host: &str| {
            let to = Contact { host: host.to_owned(), port: 443, reached: 0, refused: 1 };
            is_at(&to, &host_and_port(wanted))
        };
        let spellings = [
            "api.example.com",
            "Example.COM.",
            "*.example.com",
            "api.example.com:443",
            "https://login@api.example.com/v1?a=b",
        ];
        for wanted in spellings {
            assert!(matches(wanted, "api.example.com"), "{wanted}");
        }
        for wanted in ["ample.com", "api.example.com:80", "api.example", ""] {
            assert!(!matches(wanted, "api.example.com"), "{wanted}");
        }
        assert!(
            matches("2001:db8::1", "2001:db8::1") && matches("[2001:db8::1]:443", "2001:db8::1")
        );
    }

    #[test]
    fn a_time_is_an_age_or_a_date() {
        assert_eq!(moment("2026-03-01T12:00:00Z").unwrap().as_second(), 1_772_366_400);
        let midnight = TimeZone::system().to_datetime(moment("2026-03-01").unwrap());
        assert_eq!(midnight, civil::date(2026, 3, 1).at(0, 0, 0, 0));
        assert!(moment("7d").unwrap() < moment("6d").unwrap());
        assert!(moment("March").unwrap_err().contains("or a date"));
    }
}
