//! An entry of the allow-list or the deny-list.

use std::fmt;
use std::str::FromStr;

use crate::actions::Invocation;
use crate::actions::options::next_operand;
use crate::actions::text::{UNKNOWN, file_name};
use crate::egress::fits;

/// A program, and the words that follow it. A `*` stands for any part of a word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandPattern(Vec<String>);

impl FromStr for CommandPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains(['|', ';', '&', '<', '>', '(', ')', '"', '\'', '$', '`']) {
            return Err(
                "write one program and its first words, such as `terraform plan`, with no \
                quotes or shell operators",
            );
        }
        let mut words = Vec::from_iter(text.split_whitespace().map(str::to_owned));
        // Any further words match anyway.
        while words.len() > 1 && words.last().is_some_and(|last| last == "*") {
            words.pop();
        }
        (!words.is_empty()).then_some(Self(words)).ok_or("name a program")
    }
}

impl fmt::Display for CommandPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" "))
    }
}

impl CommandPattern {
    /// To allow: the command starts with exactly these words.
    pub(super) fn begins(&self, Invocation { argv, .. }: &Invocation) -> bool {
        let is_same = |(own, word): (&String, &String)| {
            !word.contains(UNKNOWN)
                && fits(own.trim_start_matches("./"), word.trim_start_matches("./"))
                && own.contains('/') >= word.starts_with("./")
        };
        argv.len() >= self.0.len() && self.0.iter().zip(argv).all(is_same)
    }

    /// To deny: the program in any folder, its operands behind any options, its options anywhere.
    pub(super) fn covers(&self, invocation: &Invocation) -> bool {
        let (program, args) = (file_name(&self.0[0]), invocation.args());
        let (mut options, mut operands) = (
            self.0[1..].iter().filter(|word| word.starts_with('-')),
            self.0[1..].iter().filter(|word| !word.starts_with('-')),
        );
        let after = |rest, own: &String| next_operand(rest, |word| fits(own, word));
        (fits(program, &invocation.name) || fits(program, file_name(&invocation.argv[0])))
            && operands.try_fold(args, after).is_some()
            && options.all(|option| match option.strip_prefix("--") {
                Some(long) => {
                    has_option(args, "", long) || args.iter().any(|arg| fits(option, arg))
                }
                None if args.contains(option) => true,
                None => option[1..].chars().all(|letter| has_option(args, &letter.to_string(), "")),
            })
    }
}

/// Whether `args` has one of the short options in `letters`, or one of the `names`, which programs
/// also take cut short.
pub(super) fn has_option(args: &[String], letters: &str, names: &str) -> bool {
    let mut options = args.iter().take_while(|arg| *arg != "--");
    options.any(|arg| match (arg.strip_prefix("--"), arg.strip_prefix('-')) {
        (Some(long), _) => {
            let given = long.split('=').next().unwrap_or(long);
            !given.is_empty() && names.split(' ').any(|name| name.starts_with(given))
        }
        (None, Some(short)) => {
            short.chars().take_while(char::is_ascii_alphabetic).any(|own| letters.contains(own))
        }
        (None, None) => false,
    })
}
