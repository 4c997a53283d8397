//! Shell commands that evidently only read, and so need no snapshot. Any doubt is a no. A wrong yes
//! would cost only the attribution: the next snapshot still finds the change.

/// None of these has an option that writes a file or runs another program.
const PROGRAMS: &str = "ls cat head tail wc pwd echo printf true stat du df grep egrep fgrep cut tr nl basename dirname \
    realpath readlink which whoami id uname diff cmp comm cd test jq sha1sum sha256sum md5sum";

/// These have, so each comes with the starts of the options that rule it out.
const WITH_EXCEPTIONS: [(&str, &[&str]); 3] = [
    ("find", &["-exec", "-ok", "-delete", "-fprint", "-fls"]),
    ("rg", &["--pre", "--hostname-bin"]),
    ("git", &["--output", "--ext-diff", "--textconv", "-O", "--op"]),
];

const GIT_COMMANDS: &str =
    "status log diff show blame grep ls-files ls-tree rev-parse rev-list shortlog cat-file describe";

pub fn only_reads(command: &str) -> bool {
    if command.len() > 2000 {
        return false;
    }
    let command = command.replace(" 2>/dev/null", " ").replace(" 2>&1", " ").replace("&&", ";");
    // Splitting ignores quotes, so a quoted separator leaves a part that does not parse.
    !command.contains(['>', '<', '`', '$', '(', '{', '&', '\\', '#'])
        && command.split(['|', ';', '\n']).all(is_reading_program)
}

fn is_reading_program(part: &str) -> bool {
    let Some(words) = shlex::split(part) else { return false };
    let Some(program) = words.first() else { return true };
    let is_in = |list: &str, word: &str| list.split(' ').any(|name| name == word);
    let is_harmless = |(name, options): &(&str, &[&str])| {
        name == program && !words.iter().any(|word| options.iter().any(|option| word.starts_with(option)))
    };
    is_in(PROGRAMS, program)
        || prints_lines(&words)
        || WITH_EXCEPTIONS.iter().any(is_harmless)
            && (program != "git" || words.get(1).is_some_and(|command| is_in(GIT_COMMANDS, command)))
}

/// `sed -n 10,20p FILE`, which is how agents read part of a file.
fn prints_lines(words: &[String]) -> bool {
    let [program, option, script, files @ ..] = words else { return false };
    let is_range = |range: &str| range.bytes().all(|byte| byte.is_ascii_digit() || byte == b',');
    program == "sed"
        && option == "-n"
        && script.strip_suffix('p').is_some_and(is_range)
        && !files.iter().any(|file| file.starts_with('-'))
}

/// Whether the command could take the repository away from under something that is writing to it.
pub fn may_remove_repository(command: &str) -> bool {
    let mut words = command.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| {
        matches!(
            word,
            "rm" | "rmtree" | "mv" | "delete" | "rsync" | "gc" | "prune" | "repack" | "worktree" | "SNAPFORK"
        )
    })
}
