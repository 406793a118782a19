//! `intutic deny`.

use anyhow::Result;
use intutic_host::approvals::Approval;

use super::approve::{AnswerArguments, answer};

pub(crate) fn deny(arguments: &AnswerArguments) -> Result<u8> {
    answer(arguments, false, |Approval { id, summary, .. }| format!("denied {id}: `{summary}`"))
}
