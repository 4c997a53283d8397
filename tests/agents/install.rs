//! `init` and `uninstall`.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};

use crate::support::{BINARY, Project, Ran, agent::fixture, tree};

const JSON_FILES: [(&str, &str); 4] = [
    ("claude", ".claude/settings.json"),
    ("codex", ".codex/hooks.json"),
    ("cursor", ".cursor/hooks.json"),
    ("gemini", ".gemini/settings.json"),
];
const CLAUDE: &str = JSON_FILES[0].1;
const OPENCODE: &str = ".config/opencode/plugins/snapfork.js";

/// A project and its home, with no agent on the `PATH` whatever this machine has.
fn machine() -> (Project, Project) {
    let project = Project::basic();
    let project = project.with_env("PATH", project.base.join("bin"));
    let home = project.at(project.home());
    (project, home)
}

/// All that is in the home but snapfork's own data.
fn settings(home: &Project) -> tree::Tree {
    home.tree().into_iter().filter(|(path, _)| !path.starts_with(".local")).collect()
}

fn parsed(text: &str) -> Value {
    jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &Default::default()).unwrap()
}

fn each(answer: &Value, field: &str) -> Vec<String> {
    answer["agents"].as_array().unwrap().iter().map(|agent| agent[field].as_str().unwrap().to_owned()).collect()
}

#[test]
fn init_finds_the_installed_agents_and_says_what_is_left_to_do() {
    let (project, home) = machine();
    project.snapfork("init").says("no agent was found").says("is protected");

    home.write(".gemini/settings.json", "{}");
    home.write(".config/opencode/opencode.json", "{}");
    project.write(project.base.join("bin/codex"), "");
    project.snapfork("init").says("Codex: added the hooks to").says(".codex/hooks.json").says("trust them");
    assert_eq!(each(&project.json("init"), "agent"), ["codex", "gemini", "opencode"]);
    assert!(home.exists(OPENCODE) && !home.exists(".claude") && !home.exists(".cursor"));
}

#[test]
fn init_is_idempotent_and_uninstall_leaves_no_trace() {
    let (project, home) = machine();
    let (before, init) =
        (settings(&home), "init --agent claude --agent codex --agent cursor --agent gemini --agent opencode");
    project.snapfork(&format!("{init} --dry-run")).says("would add");
    assert!(!home.exists(".local"));
    tree::assert_same(&settings(&home), &before);

    assert_eq!(each(&project.json(init), "changed"), ["added"; 5]);
    let installed = settings(&home);
    assert_eq!(each(&project.json("init"), "changed"), ["nothing"; 5]);
    assert!(project.json("status")["hooks"].as_array().unwrap().iter().all(|hooks| hooks["state"] == "installed"));
    assert_eq!(parsed(&home.read(".cursor/hooks.json"))["version"], 1);
    project.snapfork("uninstall --dry-run").says("would remove");
    tree::assert_same(&settings(&home), &installed);

    assert_eq!(each(&project.json("uninstall"), "changed"), ["removed"; 5]);
    tree::assert_same(&settings(&home), &before);
    assert!(!project.exists(".git/SNAPFORK_HEAD"));
    project.snapfork("uninstall").says("No agent has the hooks");
}

#[test]
fn uninstall_gives_back_the_original_bytes() {
    let originals = [
        "",
        "{}",
        r#"{"model":"é\u00e9","n":1.50,"hooks":{"Stop":[]}}"#,
        "\u{feff}{\r\n\t\"model\": \"x\"\r\n}\r\n",
        "// mine\n{\n    \"model\": \"x\", // why\n    /* more */\n    \"hooks\": {},\n}\n\n",
    ];
    let (project, home) = machine();
    for (agent, file) in JSON_FILES {
        for original in originals {
            home.write(file, original);
            fs::set_permissions(home.path(file), fs::Permissions::from_mode(0o640)).unwrap();
            let before = settings(&home);
            project.snapfork(&format!("init --agent {agent}"));
            let text = home.read(file);
            assert!(parsed(&text)["hooks"].to_string().contains("snapfork"), "{text}");
            assert_eq!(text.starts_with('\u{feff}'), original.starts_with('\u{feff}'));
            assert_eq!(text.matches('\r').count(), if original.contains('\r') { text.lines().count() } else { 0 });
            for kept in ["// mine", "// why", "/* more */", r#""é\u00e9""#, "1.50"] {
                assert_eq!(text.contains(kept), original.contains(kept), "{text}");
            }
            project.snapfork("uninstall");
            tree::assert_same(&settings(&home), &before);
        }
    }
}

#[test]
fn the_users_own_hooks_and_later_edits_survive() {
    let (project, home) = machine();
    let own = json!({"hooks": [{"type": "command", "command": "echo snapfork hook claude"}]});
    let original = format!("{:#}\n", json!({"model": "old", "hooks": {"Stop": [own]}}));
    home.write(CLAUDE, &original);
    project.snapfork("init");
    assert_eq!(parsed(&home.read(CLAUDE))["hooks"]["Stop"][0], own);
    home.write(CLAUDE, home.read(CLAUDE).replace("\"old\"", "\"new\""));
    project.snapfork("uninstall");
    assert_eq!(home.read(CLAUDE), original.replace("old", "new"));
}

#[test]
fn linked_settings_stay_linked() {
    let (project, home) = machine();
    home.write("dotfiles/claude.json", "{ }\n");
    [".claude", ".codex"].iter().for_each(|dir| fs::create_dir(home.path(dir)).unwrap());
    symlink("../dotfiles/current.json", home.path(CLAUDE)).unwrap();
    symlink("claude.json", home.path("dotfiles/current.json")).unwrap();
    // These two lead to no file yet.
    symlink("../dotfiles/next.json", home.path(".codex/hooks.json")).unwrap();
    symlink("codex.json", home.path("dotfiles/next.json")).unwrap();
    let before = settings(&home);

    project.snapfork("init");
    assert!(home.read("dotfiles/claude.json").contains("PreToolUse"));
    assert!(home.read("dotfiles/codex.json").contains("PreToolUse"));
    project.snapfork("uninstall");
    tree::assert_same(&settings(&home), &before);
}

#[test]
fn a_file_that_cannot_be_parsed_stops_init_before_any_change() {
    let broken: [&[u8]; 8] = [
        b"{\"a\": ",
        b"[]",
        b"{'a': 1}",
        b"{\"a\": 1 \"b\": 2}",
        b"{\"hooks\": []}",
        b"{\"hooks\": {\"BeforeTool\": {}}}",
        b"{\"hooks\": {}, \"hooks\": {}}",
        b"\xff\xfe{\0}\0",
    ];
    let (project, home) = machine();
    home.write(CLAUDE, "{}");
    for bytes in broken {
        home.write(".gemini/settings.json", bytes);
        let before = settings(&home);
        project.try_snapfork("init").exits(1).says(".gemini/settings.json");
        tree::assert_same(&settings(&home), &before);
    }
}

#[test]
fn uninstall_goes_on_past_a_file_that_it_cannot_parse() {
    let (project, home) = machine();
    project.snapfork("init --agent claude --agent gemini");
    home.write(CLAUDE, "{");
    project.try_snapfork("uninstall").exits(1).says(CLAUDE);
    assert!(home.read(CLAUDE) == "{" && !home.exists(".gemini"));
}

#[test]
fn somebody_elses_opencode_plugin_is_left_alone() {
    let (project, home) = machine();
    home.write(OPENCODE, "const PROGRAM = \"mine\";\n");
    project.try_snapfork("init").exits(1).says("snapfork did not write");
    project.snapfork("uninstall");
    assert_eq!(home.read(OPENCODE), "const PROGRAM = \"mine\";\n");
}

#[test]
fn the_agents_own_variables_move_their_settings() {
    let (mut project, home) = machine();
    for variable in ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"] {
        project = project.with_env(variable, home.path("my \"agents\""));
    }
    project.snapfork("init --agent claude --agent codex --agent gemini --agent opencode");
    for file in ["settings.json", "hooks.json", ".gemini/settings.json", "opencode/plugins/snapfork.js"] {
        assert!(home.at("my \"agents\"").exists(file), "{file}");
    }
}

#[test]
fn a_program_with_an_awkward_path_runs_and_is_replaced_when_it_moves() {
    let (project, home) = machine();
    let program = project.base.join("it's \"my\" $HOME `dir`/snapfork");
    fs::create_dir(program.parent().unwrap()).unwrap();
    // A copy made by this process could still be open in another test's child when it is run.
    Ran::of(std::process::Command::new("cp").arg(BINARY).arg(&program), b"").exits(0);
    let init = || Ran::of(project.command(&program).args(["init", "--agent=codex", "--agent=opencode"]), b"").exits(0);
    init();
    init().says("Codex: the hooks are already in");
    assert!(home.read(OPENCODE).contains(&json!(program).to_string()));

    let hooks = parsed(&home.read(".codex/hooks.json"));
    let command = hooks["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
    let mut payload = fixture("codex/SessionStart");
    payload["cwd"] = json!(project.root);
    Ran::of(project.command("/bin/sh").args(["-c", command]), payload.to_string().as_bytes()).says("additionalContext");

    fs::remove_file(&program).unwrap();
    project.snapfork("status").says("which is gone");
    assert_eq!(each(&project.json("init"), "changed"), ["updated"; 2]);
    assert!(!home.read(".codex/hooks.json").contains("`dir`"));
    project.snapfork("uninstall");
    assert!(!home.exists(".codex") && !home.exists(".config"));
}

#[test]
fn init_warns_if_the_agent_has_hooks_turned_off() {
    let (project, home) = machine();
    home.write(CLAUDE, "{\n  // \"disableAllHooks\": true\n}");
    assert!(!project.snapfork("init").stderr.contains("disableAllHooks"));
    home.write(CLAUDE, r#"{"disableAllHooks": true}"#);
    project.snapfork("init").says("`disableAllHooks` turns them off");
}

#[test]
fn init_warns_of_a_file_that_the_agent_itself_cannot_read() {
    let (project, home) = machine();
    let forms =
        [("a byte-order mark", "\u{feff}{}"), ("comments", "{} // mine"), ("a trailing comma", "{\"a\": [1,]}")];
    let rejected = [[false, true, true], [true, true, true], [false, false, false], [true, false, true]];
    for ((agent, file), rejected) in JSON_FILES.into_iter().zip(rejected) {
        for ((form, text), is_rejected) in forms.into_iter().zip(rejected) {
            home.write(file, text);
            let warning = project.snapfork(&format!("init --agent {agent}")).stderr;
            assert_eq!(warning.contains(form), is_rejected, "{agent}, {form}: {warning}");
        }
    }
}
