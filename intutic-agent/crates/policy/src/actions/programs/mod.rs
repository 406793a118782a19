//! What each program does with its arguments.

mod database;
mod files;
mod git;
mod network;
mod table;
mod test_runners;

pub(super) use network::by_method;
pub(crate) use test_runners::{BUILD_TOOLS, is_test_target};

use super::Action;
use super::options::{Options, has_flag};
use super::reader::Reader;
use super::text::listed;
use super::walk::Stream;

/// These only look, so they may go with a wait.
const WATCHERS: &str = "cat tail head grep wc ls ps pgrep date test [ kill stat";
/// So may these, as long as they take no action.
const POLLERS: &str = "curl wget gh glab docker kubectl jq";
/// These change nothing that is in production.
const HARMLESS_VERBS: &str = "get describe logs log list ls status show top diff plan history \
    template lint build install i ci test audit prune why outdated";
const PRODUCTION: &str = "prod production";

/// Whether anything is known of the program `name`.
pub(super) fn is_known(name: &str) -> bool {
    let lists = [files::PROGRAMS, network::PROGRAMS, database::PROGRAMS, "git"];
    lists.iter().any(|list| listed(list, name))
        || name.starts_with("mkfs")
        || table::has(name)
        || test_runners::has(name)
}

impl Reader<'_> {
    /// Reads `argv`, whose first word is the program `name`.
    pub(super) fn program(&mut self, name: &str, argv: &[String], input: &Stream) {
        let args = &argv[1..];
        self.works |= !listed(WATCHERS, name) && !listed(POLLERS, name);
        let asks_help = has_flag(args, "--help -help")
            || args.last().is_some_and(|last| listed("-h --version", last));
        if self.file_program(name, args, input) || asks_help {
            return;
        }
        let is_rehearsal = has_flag(args, "--dry-run --dryrun")
            || name == "cargo" && has_flag(args, "-n")
            || name == "semantic-release" && has_flag(args, "-d");
        match name {
            "git" if !is_rehearsal => return self.git(args, input),
            _ if listed(network::PROGRAMS, name) => return self.network_program(name, args, input),
            _ if is_rehearsal => return,
            _ if listed(database::PROGRAMS, name) => self.database_program(name, args, input),
            _ => {}
        }
        self.cloud_upload(name, args);
        self.formatter(name, args);
        let actions = Vec::from_iter(table::actions(name, args));
        if actions.is_empty() && test_runners::runs_tests(name, argv) {
            return self.act(Action::RunTests);
        }
        if !listed(WATCHERS, name) {
            let guards = self.guards.before(self.current.position);
            self.reading.programs.push((guards, test_runners::runs_script(name, argv)));
        }
        actions.into_iter().for_each(|action| self.act(action));
        if !listed(WATCHERS, name) && self.aims_at_production(args) {
            self.act(Action::ProdWrite);
        }
    }

    fn aims_at_production(&self, args: &[String]) -> bool {
        let places = "n namespace context kube-context environment env stage";
        let options = Options::of(args, places);
        let environments = ["RAILS_ENV", "NODE_ENV"].map(|name| self.variable(name));
        let is_named = has_flag(args, "--prod")
            || args.iter().any(|arg| arg == "RAILS_ENV=production")
            || environments.iter().flatten().any(|value| &**value == "production")
            || options.values(places).any(|value| {
                super::text::words(value).next().is_some_and(|word| listed(PRODUCTION, word))
            });
        let is_harmless = options.operands.iter().take(2).any(|verb| listed(HARMLESS_VERBS, verb));
        is_named && (!is_harmless || !self.current.actions.is_empty())
    }
}
