//! `intutic countersign`: approves a held action of someone else's run, with one's own key.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use intutic_host::approvals::{ID_PREFIX, REQUEST_VERSION, SigningRequest};
use jiff::Timestamp;

use crate::home::{Signer, State};
use crate::support::{files, terminal};

/// An action's text is at most 256 KiB, and JSON's escapes make a byte at most six.
const MAX_REQUEST_BYTES: u64 = 2 << 20;

#[derive(Args)]
pub(crate) struct CountersignArguments {
    /// What the run's owner got from `intutic approvals ID --request`
    #[arg(value_name = "FILE")]
    request: PathBuf,
    /// Sign without asking
    #[arg(long)]
    yes: bool,
    /// Sign with this private key [default: $INTUTIC_SIGNING_KEY, or the state folder's]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
}

/// Shows the action on standard error, and prints the command for the owner on standard output.
pub(crate) fn countersign(arguments: &CountersignArguments) -> Result<u8> {
    let CountersignArguments { request: path, yes, signing_key } = arguments;
    let signer = Signer::find(signing_key.as_deref(), &State::of_a_person()?)?;
    let read = || parse(&files::read(path, MAX_REQUEST_BYTES)?);
    let request = read().with_context(|| {
        format!("cannot use {} (`intutic approvals ID --request` prints one)", path.display())
    })?;
    io::stderr().write_all(terminal::plain_lines(&shown(&request)).as_bytes())?;
    if !yes && !is_confirmed()? {
        terminal::say("nothing was signed");
        return Ok(1);
    }
    let (id, signature) = (&request.approval_id, request.sign(&signer.key));
    terminal::print(&format!("intutic approve {id} --signature {signature}\n"))?;
    Ok(0)
}

fn parse(bytes: &[u8]) -> Result<SigningRequest> {
    let request: serde_json::Value = serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0)?;
    let version = &request["version"];
    ensure!(*version == REQUEST_VERSION, "its version is {version}, not {REQUEST_VERSION}");
    let request: SigningRequest = serde_json::from_value(request)?;
    // The id goes into a command that someone will paste.
    let digits = request.approval_id.strip_prefix(ID_PREFIX);
    let is_id = digits.is_some_and(|own| own.bytes().all(|byte| byte.is_ascii_hexdigit()));
    ensure!(is_id, "its approval_id is not an id");
    let now = Timestamp::now().as_second().unsigned_abs();
    ensure!(now < request.expires, "it has expired, so the agent must try the action again");
    Ok(request)
}

fn shown(request: &SigningRequest) -> Vec<String> {
    let SigningRequest { approval_id, session, owner, workspace, summary, rule, reason, .. } =
        request;
    let mut lines = vec![
        format!("{approval_id}  {summary}"),
        format!("  owner    {owner}"),
        format!("  rule     {rule}: {reason}"),
        format!("  session  {session} in {workspace}"),
    ];
    let canary = &request.canary;
    lines.extend((!canary.is_empty()).then(|| format!("  canary   {}", canary.join(", "))));
    let detail = request.detail.split_terminator('\n');
    lines.extend(detail.map(|line| format!("  | {}", line.replace('\t', "    "))));
    lines
}

fn is_confirmed() -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to ask on; to sign this, add --yes");
    io::stderr().write_all(b"Approve this action, once? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&&*answer.trim().to_lowercase()))
}
