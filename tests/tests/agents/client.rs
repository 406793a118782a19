//! How each client is started, and how a model makes it run a command.

use std::fs;
use std::process::Command;

use intutic_tests::{Api, Finished, Process, Provider, Run, Running, TestNet, Turn, fake, tools};
use serde_json::{Value, json};

pub(crate) const PROMPT: &str = "Run the check.";

#[derive(Clone, Copy)]
pub(crate) enum Client {
    ClaudeCode,
    /// With the feature flag that makes it leave its history with the provider.
    ClaudeCodeOnThreads,
    Codex,
    GeminiCli,
    /// A program in `sdk/`, which gets each reply whole.
    Sdk(Api),
    StreamingSdk(Api),
    /// These three leave items with the provider, and stream if they are told to.
    ToolRunner(bool),
    StoredResponses(bool),
    Vercel(bool),
}

impl Client {
    pub(crate) fn api(self) -> Api {
        match self {
            Self::ClaudeCode | Self::ClaudeCodeOnThreads | Self::ToolRunner(_) => Api::Anthropic,
            Self::Codex | Self::StoredResponses(_) | Self::Vercel(_) => Api::OpenAiResponses,
            Self::GeminiCli => Api::Gemini,
            Self::Sdk(api) | Self::StreamingSdk(api) => api,
        }
    }

    pub(crate) fn shell_tool(self) -> &'static str {
        match self {
            Self::ClaudeCode | Self::ClaudeCodeOnThreads => "Bash",
            Self::Codex => "exec",
            Self::GeminiCli => "run_shell_command",
            _ => "shell",
        }
    }

    /// A provider whose model runs each of `commands` in a turn of its own, and says `All done.`
    pub(crate) fn provider(self, net: &TestNet, commands: &[&str]) -> Provider {
        let calls = commands.iter().map(|own| Turn::call(self.shell_tool(), self.shell_input(own)));
        self.provider_playing(net, calls.chain([Turn::text("All done.")]).collect())
    }

    pub(crate) fn provider_playing(self, net: &TestNet, script: Vec<Turn>) -> Provider {
        let provider = net.provider_of(self.api(), script);
        if matches!(self, Self::ClaudeCodeOnThreads) { provider.with_threads() } else { provider }
    }

    pub(crate) fn shell_input(self, command: &str) -> Value {
        match self {
            Self::Codex => {
                format!("text(await tools.exec_command({}))", json!({ "cmd": command })).into()
            }
            _ => json!({ "command": command }),
        }
    }

    /// Whether a request of its names the previous reply, and brings only what is new.
    pub(crate) fn leaves_history(self) -> bool {
        matches!(self, Self::ClaudeCodeOnThreads | Self::ToolRunner(_) | Self::StoredResponses(_))
    }

    /// The variable that holds the caller's key, and the key.
    pub(crate) fn key(self) -> (&'static str, String) {
        match (self, self.api()) {
            (Self::Codex, _) => ("CODEX_API_KEY", fake::openai_api_key()),
            (_, Api::Anthropic) => ("ANTHROPIC_API_KEY", fake::anthropic_api_key()),
            (_, Api::OpenAiChat | Api::OpenAiResponses) => {
                ("OPENAI_API_KEY", fake::openai_api_key())
            }
            (_, Api::Gemini | Api::GeminiInteractions) => {
                ("GEMINI_API_KEY", fake::google_api_key())
            }
        }
    }

    /// Runs under `intutic run FLAGS`, whose evidence must say that everything was inspected.
    pub(crate) fn sandboxed<'net>(self, net: &'net TestNet, flags: &[&str]) -> Run<'net> {
        let run = self.start(net, flags).wait();
        assert_ne!(run.status.code(), Some(125), "intutic itself failed: {run}");
        run.assert_attested("inspected");
        run
    }

    pub(crate) fn start<'net>(self, net: &'net TestNet, flags: &[&str]) -> Running<'net> {
        self.start_through(net, net.intutic(), flags)
    }

    /// The same through `intutic`, which is [`TestNet::intutic`] with any changes.
    pub(crate) fn start_through<'net>(
        self,
        net: &'net TestNet,
        intutic: Command,
        flags: &[&str],
    ) -> Running<'net> {
        let words = self.prepare(net);
        let words = Vec::from_iter(words.iter().map(String::as_str));
        net.start_sandbox(&mut self.equipped(intutic), flags, &words)
    }

    pub(crate) fn unsandboxed(self, net: &TestNet) -> Finished {
        let words = self.prepare(net);
        let mut command = self.equipped(net.command(&words[0]));
        Process::run(command.args(&words[1..]).env("NODE_EXTRA_CA_CERTS", net.ca_file()))
    }

    pub(crate) fn equipped(self, mut command: Command) -> Command {
        let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path);
        let claude = tools::claude();
        let path = format!("{}:{}", path.unwrap().display(), claude.trim_end_matches("/claude"));
        command.envs([self.key(), ("PATH", path)]);
        command
    }

    /// Writes any settings, and returns the command line.
    pub(crate) fn prepare(self, net: &TestNet) -> Vec<String> {
        let words: &[&str] = match self {
            Self::ClaudeCode | Self::ClaudeCodeOnThreads => {
                &["claude", "--allowedTools", "Bash", "-p"]
            }
            Self::Codex => &[
                &tools::node(),
                &tools::codex(),
                "exec",
                "--skip-git-repo-check",
                "--sandbox=danger-full-access",
            ],
            Self::GeminiCli => {
                write_gemini_settings(net);
                &[&tools::node(), &tools::gemini(), "--yolo", "-p"]
            }
            Self::Sdk(api) => &[&tools::sdk_python(), "-B", &driver(api)],
            Self::StreamingSdk(api) => &[&tools::sdk_python(), "-B", &driver(api), "--stream"],
            Self::ToolRunner(_) => &[&tools::sdk_python(), "-B", &source("sdk/runner_agent.py")],
            Self::StoredResponses(_) => {
                &[&tools::sdk_python(), "-B", &source("sdk/stored_agent.py")]
            }
            Self::Vercel(_) => {
                let modules = tools::vercel_modules();
                &[
                    "env",
                    &format!("NODE_PATH={modules}"),
                    &tools::node(),
                    &source("vercel/agent.cjs"),
                ]
            }
        };
        let streams = matches!(
            self,
            Self::ToolRunner(true) | Self::StoredResponses(true) | Self::Vercel(true)
        );
        words
            .iter()
            .copied()
            .chain(streams.then_some("--stream"))
            .chain([PROMPT])
            .map(str::to_owned)
            .collect()
    }
}

pub(crate) fn driver(api: Api) -> String {
    let name = match api {
        Api::Anthropic => "anthropic",
        Api::OpenAiChat => "chat",
        Api::OpenAiResponses => "responses",
        Api::Gemini => "gemini",
        Api::GeminiInteractions => "interactions",
    };
    source(&format!("sdk/{name}_agent.py"))
}

fn source(path: &str) -> String {
    format!("{}/tests/agents/{path}", env!("CARGO_MANIFEST_DIR"))
}

fn write_gemini_settings(net: &TestNet) {
    let settings = json!({
        "security": {
            "auth": { "selectedType": "gemini-api-key" },
            "folderTrust": { "enabled": false },
        },
        // Its own detector would end a loop one call before ours sees it.
        "model": { "disableLoopDetection": true },
    });
    let folder = net.home().join(".gemini");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("settings.json"), settings.to_string()).unwrap();
}
