//! Works out what a tool call does from its arguments, without running anything.
//!
//! [`read_with`] returns a [`Reading`]: the actions that the call takes, such as a deploy, and its
//! manifest, which lists the files, URLs and commands that it names. An [`Act`] is one action of
//! one command. [`read_process`] does the same for a program that has really started.
//!
//! Each module imports only from those before it:
//!
//! 1. `text`, `options`, `shell` and `action`: the basic types and parsers.
//! 2. `catalog` and `setting`: what is known of programs, and what the caller supplies.
//! 3. `reading`: the result.
//! 4. `classify`: judgements of single names, paths and URLs.
//! 5. `record`: commands and prompts as the log keeps them.
//! 6. `reader`: the code that builds a reading from a call.

mod action;
pub mod catalog;
mod classify;
pub mod options;
mod reader;
mod reading;
pub mod record;
mod setting;
mod shell;
pub mod text;

pub use action::{Action, Actions, Lane};
pub use classify::sensitive::{is_public_ssh_file, is_sample, is_secret_path};
pub use reader::paths::absolute_path;
pub use reader::process::{command_of, is_prompt, read_process, test_command};
pub use reader::programs::{Task, is_test_target, script_of, task_of};
pub use reader::read_with;
pub use reader::removal::is_rebuilt;
pub use reader::spelling::{PUSH, quoted, spell_call, spell_process, spells_request};
pub use reader::tools::timeout;
pub use reading::listing::{Invocation, Listing};
pub use reading::manifest::{Change, Location, Op, Risk, TargetKind};
pub use reading::outcome::{CallResult, Fate};
pub use reading::wire::{WireAct, WireKind, on_wire};
pub use reading::{Act, DestructiveSql, Extent, Hazard, Reading};
pub use setting::declared::{
    Declarations, DeclaredCommand, DeclaredTool, ToolKind, name_at_server,
};
pub use setting::pattern::CommandPattern;
pub use setting::{Branches, Limits, Place, Setting};
pub use shell::is_name;
pub use text::command_line;
