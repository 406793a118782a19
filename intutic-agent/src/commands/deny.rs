//! `intutic deny`.

use anyhow::Result;

use super::approve::{AnswerArguments, answer};

pub(crate) fn deny(arguments: &AnswerArguments) -> Result<u8> {
    answer(arguments, false)
}
