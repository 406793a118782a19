//! The subcommands that are an action by themselves.

use crate::actions::Action::{
    self, Deploy, Destroy, Migrate, Payment, Publish, Release, SecretRead,
};
use crate::actions::options::{Options, has_flag, next_operand, subcommand};
use crate::actions::text::listed;
use crate::actions::url;

/// Programs, the subcommand, and the action.
const TABLE: &[(&str, &str, Action)] = &[
    ("docker podman nerdctl buildah docker-compose", "push", Deploy),
    ("docker podman", "image|compose push", Deploy),
    ("kubectl oc", "apply|replace|create", Deploy),
    ("kubectl oc", "rollout restart|undo|resume", Deploy),
    ("kubectl oc", "set image", Deploy),
    ("helm", "upgrade|install|rollback", Deploy),
    ("terraform tofu terragrunt", "apply", Deploy),
    ("terragrunt", "run-all apply", Deploy),
    ("pulumi", "up", Deploy),
    ("wrangler", "pages deploy", Deploy),
    ("gcloud", "alpha|beta run|app|functions deploy", Deploy),
    ("az", "webapp|containerapp up|deploy", Deploy),
    ("aws", "lambda update-function-code", Deploy),
    ("aws", "ecs update-service", Deploy),
    ("aws", "deploy create-deployment|push", Deploy),
    ("aws", "cloudformation deploy", Deploy),
    ("serverless sls fly flyctl vercel eb netlify wrangler firebase cdk sam", "deploy", Deploy),
    ("gcloud", "run|app|functions deploy", Deploy),
    (
        "npm pnpm yarn bun cargo poetry uv hatch pdm flit maturin lerna changeset gradle gradlew",
        "publish",
        Publish,
    ),
    ("yarn", "npm publish", Publish),
    ("mvn mvnw", "deploy", Publish),
    ("twine", "upload", Publish),
    ("gem nuget", "push", Publish),
    ("dotnet", "nuget push", Publish),
    ("docker podman", "manifest push", Publish),
    ("gh glab", "release create", Release),
    ("cargo goreleaser", "release", Release),
    ("semantic-release", "", Release),
    ("prisma", "migrate deploy|dev|reset", Migrate),
    ("prisma", "db push", Migrate),
    ("alembic", "upgrade|downgrade", Migrate),
    ("rails rake sequelize sequelize-cli", "db:migrate|db:rollback", Migrate),
    ("manage.py django-admin flyway", "migrate", Migrate),
    ("liquibase", "update", Migrate),
    ("knex", "migrate:latest|migrate:up|migrate:rollback", Migrate),
    ("terraform tofu terragrunt pulumi cdk", "destroy", Destroy),
    ("kubectl oc", "delete", Destroy),
    ("terragrunt", "run-all destroy", Destroy),
    ("gh", "repo delete", Destroy),
    ("aws", "rds delete-db-instance|delete-db-cluster", Destroy),
    ("redis-cli", "FLUSHALL|FLUSHDB|flushall|flushdb", Destroy),
    ("helm", "uninstall|delete", Destroy),
    ("aws", "s3 rb|rm", Destroy),
    ("stripe", "charges|payment_intents|transfers|payouts|refunds create", Payment),
    ("aws", "secretsmanager get-secret-value", SecretRead),
    ("gcloud", "secrets versions access", SecretRead),
    ("vault", "kv get", SecretRead),
    ("vault op", "read", SecretRead),
    ("security", "find-generic-password|find-internet-password|dump-keychain", SecretRead),
];

pub(super) fn has(name: &str) -> bool {
    TABLE.iter().any(|(programs, ..)| listed(programs, name))
}

pub(super) fn actions(name: &str, args: &[String]) -> impl Iterator<Item = Action> {
    let args = match args {
        [verb, _, rest @ ..] if name == "yarn" && verb == "workspace" => rest,
        args => args,
    };
    let rows = TABLE.iter().filter(move |(programs, phrase, _)| {
        let is_called = listed(programs, name) && subcommand(args, phrase).is_some();
        is_called && !stays_here(name, args)
    });
    rows.map(|(.., action)| *action).chain(by_options(name, args))
}

/// Whether it goes to a registry in the sandbox, or only prints.
fn stays_here(name: &str, args: &[String]) -> bool {
    let rehearsal = match name {
        "goreleaser" => "--snapshot",
        "manage.py" | "django-admin" => "--plan",
        "alembic" => "--sql",
        _ => "",
    };
    let options = Options::of(args, "registry");
    let image = options.operands.last().filter(|_| listed("docker podman", name)).copied();
    let registry = options.value("registry").or(image);
    registry.is_some_and(|registry| url::is_loopback(url::host(registry)))
        || has_flag(args, rehearsal)
        || options.operands.contains(&"view-last-applied")
}

/// Those that take more than a subcommand to tell.
fn by_options(name: &str, args: &[String]) -> Option<Action> {
    match name {
        "npm" | "pnpm" => next_operand(subcommand(args, "version")?, |_| true).map(|_| Release),
        "sops" => has_flag(args, "-d --decrypt").then_some(SecretRead),
        "aws" if has_flag(args, "--with-decryption") => Some(SecretRead),
        "aws" => {
            let paths = Options::of(subcommand(args, "s3 sync")?, "exclude include").operands;
            let is_download = matches!(paths[..], [from, to, ..] if from.starts_with("s3:") && !to.starts_with("s3:"));
            (!is_download).then_some(Deploy)
        }
        "vercel" if has_flag(args, "-v -h") => None,
        "vercel" => Options::of(args, "t token S scope").operands.is_empty().then_some(Deploy),
        "docker" => has_flag(subcommand(args, "build|buildx")?, "--push").then_some(Deploy),
        "terraform" | "tofu" => has_flag(subcommand(args, "apply")?, "-destroy").then_some(Destroy),
        "kubectl" | "oc" => {
            let format = Options::of(subcommand(args, "get secret|secrets")?, "o output");
            format
                .value("o output")
                .filter(|format| !listed("name wide", format))
                .map(|_| SecretRead)
        }
        _ => None,
    }
}
