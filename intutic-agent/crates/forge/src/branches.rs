//! Which refs may be pushed, and which branches may not be deleted or rewritten without a person.

use intutic_wire::words::fits;

pub const PUSH_RULE: &str = "git.push";
pub const PROTECT_RULE: &str = "git.protect";

const BRANCHES: &str = "refs/heads/";
const ALWAYS_PROTECTED: [&str; 2] = ["main", "master"];
const QUOTED_BYTES: usize = 200;

/// A pattern is a branch's name, or a ref's if it starts with `refs/`. A `*` stands for any text.
#[derive(Clone, Debug, Default)]
pub struct BranchRules {
    /// One list of patterns for each policy that has one. A ref must match every list.
    pub push: Vec<Vec<String>>,
    pub protect: Vec<String>,
}

impl BranchRules {
    pub fn limits_pushes(&self) -> bool {
        !self.push.is_empty()
    }

    /// Fails with the cause if the ref `name` may not be changed.
    pub fn check_push(&self, name: &str) -> Result<(), String> {
        let admits = |list: &&Vec<String>| {
            !name.contains("..") && list.iter().any(|pattern| matches(pattern, name))
        };
        let Some(list) = self.push.iter().find(|list| !admits(list)) else { return Ok(()) };
        let name = name[..name.floor_char_boundary(QUOTED_BYTES)].escape_debug();
        Err(match &list[..] {
            [] => format!("the policy lets nothing be pushed, and this would change {name}"),
            list => format!(
                "the policy lets only {} be pushed, and this would change {name}; push to such a \
                 branch, and open a pull request",
                list.join(", ")
            ),
        })
    }

    pub fn protects(&self, name: &str) -> bool {
        let named = self.protect.iter().map(String::as_str);
        named.chain(ALWAYS_PROTECTED).any(|pattern| matches(pattern, name))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let name = if pattern.starts_with("refs/") { Some(name) } else { name.strip_prefix(BRANCHES) };
    name.is_some_and(|name| fits(pattern, name))
}
