//! `intutic deny`.

use anyhow::Result;

use super::approve::{AnswerArguments, answer};
use crate::home::trail;

pub(crate) fn deny(arguments: &AnswerArguments) -> Result<u8> {
    answer(arguments, (false, trail::this_user()))
}
