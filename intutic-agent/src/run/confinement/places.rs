//! Where programs keep what matters to the sandbox, from the home folder unless it says otherwise.

/// Something that an agent writes as it works.
pub(super) struct Own {
    /// What is missing is made only if this is in the command or on the `PATH`.
    pub(super) program: &'static str,
    /// The variable that moves `folder`.
    pub(super) variable: &'static str,
    pub(super) folder: &'static str,
    /// What of the folder is writable. A name that ends in `/` is a folder, and with none it all is.
    pub(super) parts: &'static [&'static str],
}

const fn own(program: &'static str, variable: &'static str, folder: &'static str) -> Own {
    Own { program, variable, folder, parts: &[] }
}

pub(super) const AGENTS: [Own; 9] = [
    own("claude", "CLAUDE_CONFIG_DIR", ".claude"),
    own("claude", "", ".local/state/claude"),
    own("codex", "CODEX_HOME", ".codex"),
    own("gemini", "", ".gemini"),
    own("aider", "", ".aider"),
    own("opencode", "", ".local/share/opencode"),
    own("opencode", "", ".local/state/opencode"),
    own("cursor-agent", "", ".cursor"),
    own("copilot", "", ".copilot"),
];
pub(super) const CLAUDE_FILE: &str = ".claude.json";
/// Programs that lie among an agent's state.
pub(super) const INSTALLED: [&str; 3] = [".claude/local", ".codex/packages", ".codex/bin"];

/// Downloads and build results, without the settings and the programs beside them.
pub(super) const CACHES: [Own; 15] = [
    Own {
        parts: &["registry/", "git/", ".package-cache", ".package-cache-mutate"],
        ..own("cargo", "CARGO_HOME", ".cargo")
    },
    own("npm", "npm_config_cache", ".npm"),
    own("pip", "PIP_CACHE_DIR", ".cache/pip"),
    own("uv", "UV_CACHE_DIR", ".cache/uv"),
    own("yarn", "YARN_CACHE_FOLDER", ".cache/yarn"),
    own("yarn", "", ".yarn/berry"),
    own("pnpm", "", ".cache/pnpm"),
    own("pnpm", "", ".local/share/pnpm/store"),
    own("bun", "", ".bun/install/cache"),
    own("poetry", "", ".cache/pypoetry"),
    own("go", "GOCACHE", ".cache/go-build"),
    own("go", "", "go/pkg"),
    own("mvn", "", ".m2/repository"),
    Own {
        parts: &["caches/", "daemon/", "native/", "wrapper/", "notifications/", ".tmp/"],
        ..own("gradle", "GRADLE_USER_HOME", ".gradle")
    },
    own("claude", "", ".cache/claude-cli-nodejs"),
];

pub(super) const SECRETS: [&str; 38] = [
    ".aws",
    ".azure",
    ".config/gcloud",
    ".config/doctl",
    ".oci",
    ".kube",
    ".docker/config.json",
    ".config/containers/auth.json",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".gnupg",
    ".password-store",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".config/op",
    ".config/sops",
    ".config/rclone",
    ".netrc",
    ".git-credentials",
    ".config/git/credentials",
    ".config/gh/hosts.yml",
    ".config/glab-cli",
    ".pypirc",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".pgpass",
    ".my.cnf",
    ".mozilla",
    ".config/google-chrome",
    ".config/chromium",
    ".config/BraveSoftware",
    ".bash_history",
    ".zsh_history",
    ".local/share/fish/fish_history",
    // An agent that is root owns these.
    "/etc/shadow",
    "/etc/gshadow",
    "/etc/ssl/private",
];

/// What stays of `.ssh`, besides public keys.
pub(super) const OF_SSH: [&str; 6] =
    ["config", "config.d", "conf.d", "known_hosts", "known_hosts2", "allowed_signers"];

/// What a shell or git reads outside the sandbox. If one is missing, the agent may not make it.
pub(super) const START_UP: [&str; 12] = [
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".zlogin",
    ".xprofile",
    ".gitconfig",
];

/// The same where they exist.
pub(super) const RUN_LATER: [&str; 12] = [
    ".bashrc.d",
    ".oh-my-zsh",
    ".config/fish",
    ".config/git",
    ".config/autostart",
    ".config/environment.d",
    ".config/systemd",
    ".cargo/env",
    ".cargo/config.toml",
    ".cargo/bin",
    ".local/bin",
    "bin",
];
