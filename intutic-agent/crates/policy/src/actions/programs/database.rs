//! Database clients: the SQL that they are given, and the database that it is for.

use crate::actions::options::Options;
use crate::actions::reader::Reader;
use crate::actions::sensitive::names_people;
use crate::actions::text::{UNKNOWN, listed};
use crate::actions::walk::Stream;
use crate::actions::{Action, Op};

pub(super) const PROGRAMS: &str = "psql mysql mariadb sqlite3 dropdb pg_dump mysqldump mongoexport";
const POSTGRES_VALUED: &str = "c command d dbname h host p port U username f file v set o output \
    F P";
const MYSQL_VALUED: &str = "e execute D database h host P port u user S socket";

/// The parts of a database's address. A part that is not known holds [`UNKNOWN`].
#[derive(Default)]
struct Address {
    host: Option<String>,
    port: Option<String>,
    database: Option<String>,
}

impl Address {
    /// Takes a URL, `key=value` pairs, or a plain name.
    fn take(&mut self, given: &str) {
        let pairs = match given.split_once("://") {
            Some((_, rest)) => {
                let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
                let place = place.rsplit('@').next().unwrap_or(place);
                let (authority, database) = place.split_once('/').unwrap_or((place, ""));
                let (host, port) = authority.rsplit_once(':').unwrap_or((authority, ""));
                [("host", host), ("port", port), ("dbname", database)]
                    .into_iter()
                    .chain(query.split('&').filter_map(|pair| pair.split_once('=')))
                    .collect()
            }
            None if given.contains('=') => {
                given.split_whitespace().filter_map(|pair| pair.split_once('=')).collect()
            }
            None => vec![("dbname", given)],
        };
        for (key, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
            match key {
                "host" | "hostaddr" => self.host = Some(value.to_owned()),
                "port" => self.port = Some(value.to_owned()),
                "dbname" => self.database = Some(value.to_owned()),
                "service" => self.host = Some(UNKNOWN.to_string()),
                _ => {}
            }
        }
    }

    fn target(&self, scheme: &str) -> Option<String> {
        let host = self.host.as_deref().unwrap_or("localhost");
        let port = self.port.as_ref().map(|port| format!(":{port}")).unwrap_or_default();
        let target = format!("{scheme}://{host}{port}/{}", self.database.as_ref()?);
        (!target.contains(UNKNOWN)).then_some(target)
    }
}

impl Reader<'_> {
    pub(super) fn database_program(&mut self, name: &str, args: &[String], input: &Stream) {
        let (target, statements) = match name {
            "psql" | "dropdb" => {
                let options = Options::of(args, POSTGRES_VALUED);
                let mut statements = Vec::from_iter(options.values("c command").map(Into::into));
                for path in options.values("f file") {
                    let file = self.contents(path);
                    let text = file.text().filter(|text| self.spend(text.len()));
                    statements.extend(text.map(str::to_owned));
                }
                (self.postgres(&options), statements)
            }
            "mysql" | "mariadb" => {
                // The password is attached to `-p`, and its letters are no options.
                let args = Vec::from_iter(args.iter().filter(|a| !a.starts_with("-p")).cloned());
                let options = Options::of(&args, MYSQL_VALUED);
                let database = options.value("D database").or(options.operands.first().copied());
                let [host, port, database] =
                    [options.value("h host"), options.value("P port"), database]
                        .map(|part| part.map(str::to_owned));
                let target = Address { host, port, database }.target("mysql");
                (target, options.values("e execute").map(Into::into).collect())
            }
            "sqlite3" => {
                let options = Options::of(args, "cmd init separator newline nullvalue");
                let [path, statements @ ..] = &options.operands[..] else { return };
                if *path == ":memory:" {
                    return;
                }
                self.touch(Op::Unknown, path, None);
                let statements = statements.iter().copied().chain(options.values("cmd"));
                let target =
                    (!path.contains(UNKNOWN)).then(|| format!("sqlite:{}", self.shown(path)));
                (target, statements.map(Into::into).collect())
            }
            _ => {
                let tables = args.iter().filter(|arg| !arg.starts_with("--exclude"));
                if tables.map(|arg| arg.to_ascii_lowercase()).any(|arg| names_people(&arg))
                    && !args.iter().any(|arg| listed("--schema-only --no-data -s", arg))
                {
                    self.act(Action::PiiExport);
                }
                return;
            }
        };
        if name == "dropdb" {
            return self.destroys_data("DROP DATABASE", target.as_deref());
        }
        let sources = statements.iter().map(String::as_str).chain(input.text());
        // The statements may go on to another database than the one that was named.
        let moves = sources.clone().flat_map(|source| source.split(['\n', ';'])).any(|statement| {
            let first = statement.split_whitespace().next().unwrap_or_default();
            listed("\\c \\connect use .open attach", &first.to_ascii_lowercase())
        });
        sources.for_each(|source| self.sql(source, target.as_deref().filter(|_| !moves)));
    }

    fn postgres(&mut self, options: &Options<'_>) -> Option<String> {
        let part = |names, variable| {
            options
                .value(names)
                .map(str::to_owned)
                .or(self.variable(variable).map(|v| v[..].into()))
        };
        let (host, port) = (part("h host", "PGHOST"), part("p port", "PGPORT"));
        let mut address = Address { host, port, database: part("", "PGDATABASE") };
        let parts = [&address.host, &address.port, &address.database];
        self.spend(parts.into_iter().flatten().map(String::len).sum());
        if let Some(given) = options.value("d dbname").or(options.operands.first().copied()) {
            address.take(given);
        }
        address.target("postgres")
    }

    /// From the workspace's root if it lies there, so that `..` cannot fool a pattern.
    fn shown(&self, path: &str) -> String {
        let absolute = self.absolute(path);
        match self.locate(&absolute) {
            crate::actions::Location::Inside(inner) if !path.starts_with('/') => inner,
            _ => absolute,
        }
    }
}
