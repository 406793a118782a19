//! The kinds of fact that the catalog can state about a program.

use crate::action::Action;

/// A subcommand, as words separated by spaces. `a|b` means either word. An empty phrase matches
/// every use of the program.
type Phrase = &'static str;
/// Options with their dashes, separated by spaces. Any one of them counts.
type Flags = &'static str;
/// Options without their dashes, separated by spaces: `"f force"` is `-f` and `--force`.
type Names = &'static str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    // How the program is called.
    /// Its arguments have a syntax that dedicated code reads.
    Has(Syntax),
    /// These options take a value.
    Valued(Names),
    /// It is also installed with a version in its name, as `python3.12` is.
    Versioned,

    // The actions that it takes.
    Does(Action, Phrase),
    DoesWith(Action, Phrase, Flags),
    /// It takes the action when it is run with no subcommand.
    DoesBare(Action),
    /// This subcommand makes a version tag in the local repository, if it is given an operand.
    Tags(Phrase),
    /// This subcommand takes no action, whatever else the table says.
    NoAction(Phrase),
    /// With one of these flags it takes no action, as with `--dry-run`.
    DryRun(Flags),
    /// It manages an outside service, and its verb is among the first N operands. A verb that
    /// deletes is `action:destroy`.
    Service(usize),
    /// Like `Service`, but the verb follows the names of command groups, which may look like verbs
    /// themselves.
    Grouped(usize),
    /// It empties or drops the application's database.
    Resets(Phrase),
    ResetsWith(Phrase, Flags),
    /// It makes its last operand a copy of another, and deletes whatever else is there. If flags
    /// are listed, it deletes only with one of them.
    Syncs(Phrase, Flags),
    /// It sends a request of the caller's choice to its service.
    Api(Phrase),
    /// It sends the files that it names to its service.
    Uploads(Phrase),
    /// It copies its first operand to its second, which is on the service if it has this prefix.
    CopiesTo(Phrase, &'static str),
    /// It rewrites source files. If flags are listed, it does so only with one of them.
    Rewrites(Phrase, Flags),

    // The commands that it runs.
    /// It runs the command that follows its options and N operands.
    Wraps(Phrase, usize),
    /// It runs the command that follows one of these words.
    WrapsAfter(Phrase, Flags),
    /// Like `WrapsAfter`, but the command runs on another machine.
    WrapsRemotely(Phrase, Flags),
    /// It may run the command that it wraps inside its own process.
    Loads,
    /// It hands the value of one of these options to a shell.
    RunsOption(Names),
    /// These options name the folder in which it runs its command.
    Enters(Names),
    /// It runs one of the project's scripts, given by name.
    RunsScripts,
    /// It runs an installed program, given a word that is neither a script nor one of these verbs.
    RunsInstalled(&'static str),
    /// It runs any number of the project's targets. These targets run tests, as does any whose name
    /// says so.
    RunsTargets(&'static str),
    /// It does a target's work only by starting other programs.
    OnlyStarts,

    // Waiting.
    /// It only observes, so a call that runs it can still count as waiting.
    Watches,
    /// A call that runs it can still count as waiting, as long as it takes no action.
    Polls,

    // The command gate.
    /// No argument makes it change a file or run a program.
    OnlyReads,
    /// It only reads, unless it has one of these short options or these long ones.
    ReadsUnless(&'static str, Names),
    /// This subcommand only queries, and changes nothing.
    Queries(Phrase),
    /// It lints or checks types. If flags are listed, it does so only with one of them.
    Checks(Phrase, Flags),
    /// It compiles the project.
    Builds(Phrase),
    /// With one of these flags, the caller chooses a program for it to run or a place for it to
    /// write.
    Unsafe(Flags),
    /// It takes the options of Go's own commands, some of which are unsafe in the same way.
    PassesToGo,
    /// It adds nothing to the command that it runs, which is judged by itself.
    Transparent,
    /// Like `Transparent`, but it may first download a package with that command's name.
    Launches,
    /// It is on the deny-list, under this name.
    Denied(&'static str, Phrase),
    /// It treats its arguments as plain text.
    Prints,
    /// It changes the paths that it names in a way that no manifest shows.
    Handles,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    // Files.
    /// It reads its operands.
    Reader,
    Search,
    /// It reads the operands after the first, or with `-i` edits them.
    Filter,
    StreamEditor,
    Copy,
    Remove,
    /// It writes its operands.
    Writer,
    Dd,
    Archive,
    Mode,
    Patch,
    Sort,
    Openssl,
    /// It overwrites the disks that it names.
    Disk,

    // The network.
    Curl,
    Wget,
    Httpie,
    Socket,
    RemoteCopy,
    Git,

    // Databases.
    Postgres,
    Mysql,
    Sqlite,
    Dump,
    /// Its input, and any argument, may be SQL.
    Sql,
    Mongo,

    // Programs that run code or other commands.
    Shell,
    Python,
    Node,
    /// It runs the file that is its first operand.
    Script,
    Xargs,
    Find,
    Ssh,
    Container,
    Watch,
}
