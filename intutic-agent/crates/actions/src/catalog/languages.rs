//! Languages and their tools: interpreters, package and version managers, build tools, test
//! runners, linters and frameworks.

use super::Fact::{
    Builds, Checks, Does, DoesWith, DryRun, Has, Launches, Loads, NoAction, OnlyStarts, PassesToGo,
    Queries, Resets, ResetsWith, Rewrites, RunsInstalled, RunsOption, RunsScripts, RunsTargets,
    Tags, Transparent, Unsafe, Valued, Versioned, Wraps, WrapsAfter,
};
use super::{Row, Syntax};
use crate::action::Action::{Destroy, Migrate, Publish, Release, RunTests};

const UV_VALUED: &str = "with with-requirements with-editable p python project directory package \
    extra group only-group env-file from index";
const PACKAGE_VERBS: &str = "add install i remove rm uninstall update up upgrade why info view list \
    ls link unlink outdated init create publish version test t npm config patch pack audit deploy";

pub(super) const ROWS: &[Row] = &[
    // Version managers, and tools that set up an environment.
    ("pyenv rbenv nodenv goenv jenv asdf opam", &[Wraps("exec", 0), Launches]),
    ("fnm", &[Wraps("exec", 0), Valued("using log-level"), Launches]),
    ("nvm n", &[Wraps("exec", 1), Launches]),
    ("volta", &[Wraps("run", 0), Valued("node npm pnpm yarn env"), Launches]),
    ("rvm", &[WrapsAfter("", "do"), Launches]),
    ("rustup", &[Wraps("run", 1), Launches]),
    ("mise rtx", &[WrapsAfter("exec|x", "--"), RunsTargets("check"), Launches]),
    ("corepack pkgx", &[Wraps("", 0), Launches]),
    ("devbox", &[RunsScripts, RunsInstalled("add rm test")]),
    ("devenv", &[Wraps("shell", 0), Does(RunTests, "test")]),
    ("flox", &[WrapsAfter("activate", "--")]),
    ("direnv", &[Wraps("exec", 1)]),
    ("dotenv", &[Wraps("", 0), Valued("e f v")]),
    ("dotenvx", &[WrapsAfter("run", "--")]),
    ("cross-env nyc c8", &[Wraps("", 0)]),
    ("conda mamba micromamba", &[Wraps("run", 0), Valued("n name p prefix cwd")]),
    // Build tools and task runners.
    (
        "make gmake just task mage rake sbt ninja turbo nx moon rush xcodebuild cmake poe invoke \
         npm-run-all run-s run-p",
        &[RunsTargets("check spec")],
    ),
    ("make gmake just ninja", &[OnlyStarts]),
    // With these, CMake runs a helper or configures a build, whatever its operands are named.
    ("cmake", &[Builds("--build"), DryRun("-E -P -S -B")]),
    ("bazel bazelisk", &[Does(RunTests, "test"), Builds("build"), Queries("query")]),
    ("meson", &[Does(RunTests, "test"), Builds("compile")]),
    ("ctest bats prove", &[Does(RunTests, "")]),
    ("ctest", &[DryRun("-N --show-only --print-labels")]),
    ("semantic-release", &[Does(Release, ""), DryRun("-d")]),
    ("goreleaser", &[Does(Release, "release"), DryRun("--snapshot"), Checks("check", "")]),
    // JavaScript.
    ("node nodejs tsx ts-node", &[Has(Syntax::Node), DoesWith(RunTests, "", "--test")]),
    ("node", &[Versioned]),
    (
        "npm pnpm yarn bun",
        &[
            RunsScripts,
            Does(RunTests, "t"),
            Does(Publish, "publish"),
            Does(Destroy, "unpublish"),
            Queries("ls|list|why|explain|outdated|view|info"),
            Launches,
            Unsafe("-u"),
        ],
    ),
    ("npm pnpm", &[Tags("version")]),
    ("npm", &[Wraps("exec|x", 0), Valued("package c call w workspace"), RunsOption("c call")]),
    ("pnpm yarn bun", &[Wraps("exec|dlx|x", 0), Valued("p package"), RunsInstalled(PACKAGE_VERBS)]),
    ("yarn", &[Does(Publish, "npm publish")]),
    (
        "npx bunx pnpx",
        &[Wraps("", 0), Valued("p package c call w workspace"), RunsOption("c call"), Launches],
    ),
    ("lerna changeset vsce ovsx jsr deno", &[Does(Publish, "publish")]),
    ("lerna", &[Does(RunTests, "run test")]),
    ("deno", &[RunsScripts, Checks("lint|check", ""), Checks("fmt", "--check")]),
    ("vitest jest", &[Does(RunTests, ""), Unsafe("-u")]),
    ("vitest", &[NoAction("list|init")]),
    ("jest", &[DryRun("--clearCache --init")]),
    ("mocha ava jasmine cucumber-js", &[Does(RunTests, "")]),
    ("react-scripts karma playwright ng", &[Does(RunTests, "test")]),
    ("cypress", &[Does(RunTests, "run")]),
    ("tsc vue-tsc tsgo", &[Checks("", "--noEmit"), Builds(""), Unsafe("--outDir --outFile")]),
    ("eslint oxlint stylelint svelte-check markdownlint markdownlint-cli2", &[Checks("", "")]),
    ("markdownlint", &[Unsafe("-f")]),
    ("biome", &[Checks("check|lint|ci|format", "")]),
    ("prettier", &[Rewrites("", "-w"), Checks("", "--check -c -l --list-different")]),
    ("vite next nuxt astro", &[Builds("build"), Unsafe("--outDir")]),
    // Python.
    ("python pypy ipython", &[Has(Syntax::Python)]),
    ("python pypy", &[Versioned, Transparent]),
    ("pip", &[Versioned, Queries("list|show|freeze|check"), Unsafe("--log")]),
    ("uv", &[Wraps("run", 0), Valued(UV_VALUED), Queries("tree"), Queries("pip list|show")]),
    ("uvx", &[Wraps("", 0), Valued(UV_VALUED)]),
    ("poetry pipenv pdm rye pipx pixi hatch", &[Wraps("run", 0), Valued("spec e environment")]),
    ("uv uvx poetry pipenv pdm", &[Launches]),
    ("pdm pixi", &[RunsScripts]),
    ("poetry uv hatch pdm flit maturin", &[Does(Publish, "publish")]),
    ("twine", &[Does(Publish, "upload")]),
    ("hatch django setup.py", &[Does(RunTests, "test")]),
    ("pytest", &[Versioned]),
    ("pytest py.test unittest nose2 nosetests tox nox behave", &[Does(RunTests, "")]),
    ("tox nox", &[DryRun("-l -a --listenvs --listenvs-all --list-sessions --showconfig")]),
    ("tox", &[NoAction("list|config|devenv")]),
    (
        "coverage",
        &[
            Wraps("run", 0),
            Valued("source rcfile include omit data-file context concurrency"),
            Loads,
            Transparent,
        ],
    ),
    ("ruff", &[Checks("check", ""), Checks("format", "--check --diff"), Rewrites("format", "")]),
    ("black isort", &[Rewrites("", ""), Checks("", "--check --check-only --diff")]),
    ("mypy pyright basedpyright flake8 pylint pyflakes bandit", &[Checks("", "")]),
    ("pylint", &[Unsafe("--init-hook --load-plugins")]),
    (
        "manage.py django-admin",
        &[
            Does(RunTests, "test"),
            Does(Migrate, "migrate"),
            Resets("flush|reset_db|reset_schema"),
            DryRun("--plan"),
        ],
    ),
    ("alembic", &[Does(Migrate, "upgrade|downgrade"), Resets("downgrade base"), DryRun("--sql")]),
    ("flask", &[Resets("db downgrade base")]),
    // Rust.
    (
        "cargo",
        &[
            Does(RunTests, "test|t|llvm-cov|tarpaulin"),
            Does(RunTests, "nextest run"),
            Does(RunTests, "xtask|insta|miri|make|hack test"),
            Does(Publish, "publish"),
            Does(Release, "release"),
            Does(Destroy, "yank"),
            Resets("sqlx database|db drop|reset"),
            DryRun("-n --undo"),
            Rewrites("fmt", ""),
            Checks("check|clippy", ""),
            Checks("fmt", "--check"),
            Queries("tree|metadata"),
            Builds("build|doc"),
            Unsafe("--config --open"),
        ],
    ),
    ("rustfmt", &[Rewrites("", ""), Checks("", "--check")]),
    ("sqlx diesel", &[Resets("database|db drop|reset")]),
    // Go.
    (
        "go",
        &[
            Does(RunTests, "test"),
            DryRun("-c"),
            Rewrites("fmt", ""),
            Checks("vet", ""),
            Queries("list|doc|version|env"),
            Queries("mod graph|why|verify"),
            Builds("build"),
            Unsafe("-w -u"),
        ],
    ),
    ("go gotestsum ginkgo", &[PassesToGo]),
    ("gotestsum ginkgo", &[Does(RunTests, "")]),
    ("gofmt goimports gofumpt", &[Rewrites("", "-w"), Checks("", "-l -d")]),
    ("golangci-lint", &[Checks("run", "")]),
    ("staticcheck govulncheck", &[Checks("", "")]),
    ("goose", &[Resets("reset")]),
    ("migrate dbmate", &[Resets("drop")]),
    // The JVM and .NET.
    ("java", &[WrapsAfter("", "-jar"), Loads]),
    (
        "mvn mvnw",
        &[
            RunsTargets("test verify package install"),
            Does(Publish, "deploy"),
            Resets("flyway:clean|liquibase:dropAll"),
        ],
    ),
    (
        "gradle gradlew",
        &[RunsTargets("check build"), Does(Publish, "publish"), Resets("flywayClean")],
    ),
    ("flyway", &[Does(Migrate, "migrate"), Resets("clean")]),
    ("liquibase", &[Does(Migrate, "update"), Resets("drop-all|dropAll")]),
    (
        "dotnet",
        &[
            Does(RunTests, "test"),
            Does(Publish, "nuget push"),
            Does(Destroy, "nuget delete"),
            Resets("ef database drop"),
            Rewrites("format", ""),
            Builds("build"),
        ],
    ),
    ("nuget", &[Does(Publish, "push"), Does(Destroy, "delete")]),
    // Ruby and PHP.
    ("ruby php", &[Has(Syntax::Script), Valued("I r d e"), Versioned]),
    ("bundle composer", &[Wraps("exec", 0)]),
    ("bundle", &[Launches, Loads]),
    ("composer", &[RunsScripts]),
    ("gem", &[Does(Publish, "push"), Does(Destroy, "yank")]),
    ("rspec cucumber phpunit pest", &[Does(RunTests, "")]),
    (
        "rubocop standardrb",
        &[
            Rewrites(
                "",
                "-a -A -x --autocorrect --autocorrect-all --auto-correct --auto-correct-all --fix-layout",
            ),
            Checks("", ""),
        ],
    ),
    ("phpstan phpcs psalm", &[Checks("", "")]),
    ("rails artisan", &[Does(RunTests, "test")]),
    (
        "rails rake",
        &[
            Does(Migrate, "db:migrate|db:rollback"),
            Resets(
                "db:drop|db:drop:all|db:reset|db:purge|db:truncate_all|db:schema:load|\
                 db:migrate:reset|db:seed:replant",
            ),
        ],
    ),
    ("artisan", &[Resets("migrate:fresh|migrate:reset|migrate:refresh|db:wipe")]),
    ("console", &[Resets("doctrine:database:drop|doctrine:schema:drop")]),
    ("wp", &[Resets("db reset|drop|clean"), Resets("site empty")]),
    // The databases of JavaScript's frameworks.
    (
        "prisma",
        &[
            Does(Migrate, "migrate deploy|dev|reset"),
            Does(Migrate, "db push"),
            Resets("migrate reset"),
            ResetsWith("db push", "--force-reset --accept-data-loss"),
            Checks("validate", ""),
        ],
    ),
    ("drizzle-kit", &[ResetsWith("push", "--force")]),
    (
        "sequelize sequelize-cli",
        &[Does(Migrate, "db:migrate|db:rollback"), Resets("db:drop|db:migrate:undo:all")],
    ),
    (
        "knex",
        &[
            Does(Migrate, "migrate:latest|migrate:up|migrate:rollback"),
            ResetsWith("migrate:rollback", "--all"),
        ],
    ),
    ("typeorm mikro-orm", &[Resets("schema:drop|schema:fresh|migration:fresh")]),
    // Other languages.
    ("mix swift flutter dart stack cabal zig forge lein", &[Does(RunTests, "test")]),
    ("mix", &[Resets("ecto.drop|ecto.reset"), Builds("compile"), Checks("credo", "")]),
    ("swift stack cabal zig forge", &[Builds("build")]),
    ("mix", &[Does(Publish, "hex.publish")]),
    ("pod", &[Does(Publish, "trunk push")]),
    ("flutter dart", &[Checks("analyze", ""), Does(Publish, "pub publish")]),
    ("dune", &[Does(RunTests, "runtest|test"), Builds("build")]),
    ("shellcheck hadolint yamllint tflint cppcheck", &[Checks("", "")]),
    ("actionlint", &[Checks("", ""), Unsafe("-shellcheck -pyflakes --shellcheck --pyflakes")]),
    ("shfmt", &[Rewrites("", "-w"), Checks("", "-d -l")]),
];
