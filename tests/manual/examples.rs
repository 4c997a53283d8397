//! Runs the `console` blocks of the README and of `docs/`, and checks the output that they show.
//!
//! - A page is one Bash session in `/home/me/app`, which starts as [`starter`] leaves it.
//! - A line that begins with `$ ` is a command. A final `\` or a `<<'EOF'` continues it.
//! - The lines below it are all that it prints. With none, it need only succeed.
//! - `...` stands for any text in a line, and on a line of its own for any lines. Dates, times of
//!   day and commit ids stand for any other.
//! - `<!-- run: SCRIPT -->` runs unseen, and may use the functions of `examples.bash`.

use std::{fs, path::Path};

use regex_lite::Regex;

use crate::{
    source,
    support::{Project, Ran},
};

const END: &str = "\u{1}end of example ";

#[derive(Default)]
struct Example {
    line: usize,
    command: String,
    shown: Vec<String>,
}

fn starter() -> Project {
    let project = Project::with_files(&[
        (".gitignore", ".env\nnode_modules/\n"),
        ("README.md", "# App\n"),
        ("src/api.py", "def total(prices):\n    return sum(prices)\n"),
        ("src/cli.py", "from api import total\n"),
        ("test.sh", "#!/bin/sh\ngrep -q 'sum(prices)' src/api.py\n"),
    ]);
    project.sh("chmod +x test.sh; git commit -qam base --amend; echo TOKEN=example > .env");
    project
}

fn parse(page: &str) -> Vec<Example> {
    let (mut examples, mut fence) = (Vec::<Example>::new(), None);
    let mut lines = page.lines().zip(1..);
    while let Some((text, line)) = lines.next() {
        let mut read_on = |start: &str, is_whole: &dyn Fn(&str) -> bool| {
            let mut command = start.to_owned();
            while !is_whole(&command) {
                command.extend(["\n", lines.next().unwrap_or_else(|| panic!("line {line} never ends")).0]);
            }
            command
        };
        if let Some(language) = text.strip_prefix("```") {
            fence = fence.xor(Some(language));
        } else if let (None, Some(start)) = (fence, text.strip_prefix("<!-- run:")) {
            let script = read_on(start, &|script| script.ends_with("-->"));
            examples.push(Example { line, command: script.trim_end_matches("-->").into(), shown: Vec::new() });
        } else if let (Some("console"), Some(start)) = (fence, text.strip_prefix("$ ")) {
            let is_whole =
                |command: &str| !command.ends_with('\\') && (!start.contains("<<'EOF'") || command.ends_with("\nEOF"));
            examples.push(Example { line, command: read_on(start, &is_whole), shown: Vec::new() });
        } else if fence == Some("console") {
            examples.last_mut().unwrap_or_else(|| panic!("line {line} follows no command")).shown.push(text.into());
        }
    }
    examples
}

fn is_as_shown(printed: &str, shown: &[String]) -> bool {
    let varying = Regex::new(r"\b(\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|[0-9a-f]{7}|[0-9a-f]{40})\b").unwrap();
    let line = |line: &str| match line.trim() {
        "..." => "(.*\n)*".to_owned(),
        _ => {
            let part = |part| varying.split(part).map(regex_lite::escape).collect::<Vec<_>>().join("[0-9a-f:-]+");
            line.trim_end().split("...").map(part).collect::<Vec<_>>().join(".*") + " *\n"
        }
    };
    let pattern: String = shown.join("\n").trim_end().lines().map(line).collect();
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&format!("{}\n", printed.trim_end()))
}

/// What is wrong with the page's examples.
fn faults(page: &str) -> Vec<String> {
    let (examples, project) = (parse(page), starter());
    let mut script = include_str!("examples.bash").to_owned() + "exec 2>&1\n";
    for example in &examples {
        // The status is put back for the next command, which may print it.
        script += &format!("{}\n__status=$?; printf '{END}%s\\n' $__status; (exit $__status)\n", example.command);
    }
    project.write("../examples.bash", script);
    let output = Ran::of(project.command("bash").arg("../examples.bash"), b"").stdout;
    let base = project.base.to_str().unwrap();
    let output = output.replace(&format!("{base}/home"), "/home/me").replace(base, "/home/me");

    let (mut faults, mut rest) = (Vec::new(), output.as_str());
    for Example { line, command, shown } in &examples {
        let Some((printed, after)) = rest.split_once(END) else {
            faults.push(format!("{line}: the shell ended in `{command}`\n{rest}"));
            break;
        };
        let status;
        (status, rest) = after.split_once('\n').unwrap();
        let shows_output = shown.iter().any(|line| !line.is_empty());
        if if shows_output { !is_as_shown(printed, shown) } else { status != "0" } {
            faults.push(format!("{line}: `{command}` exited {status} and printed\n{printed}"));
        }
    }
    faults
}

#[test]
fn the_examples_in_the_docs_print_what_they_show() {
    let docs = fs::read_dir(source("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.chain([source("README.md")]).filter(|page| page.is_file() && page.extension() == Some("md".as_ref()));
    let check = |page: &Path| {
        let faults = faults(&fs::read_to_string(page).unwrap());
        faults.iter().map(|fault| format!("{}:{fault}\n", page.display())).collect::<String>()
    };
    let report: String = pages.map(|page| check(&page)).collect();
    assert!(report.is_empty(), "{report}");
}

#[test]
fn the_runner_tells_true_examples_from_false_ones() {
    let block =
        |text: &str| faults(&format!("<!-- run: cd src -->\n```sh\n$ false\n```\n```console\n{text}\n```\n")).len();
    assert_eq!(block("$ ls\napi.py\nc...y\n$ seq 9\n1\n...\n9\n$ date +%H:%M\n14:30\n$ pwd\n/home/me/app/src"), 0);
    assert_eq!(block("$ cat <<'EOF'\n$ text\nEOF\n$ ls missing\n...\n$ echo $? | grep -c -v 0\n1"), 0);
    assert_eq!(block("$ ls\napi.py"), 1);
    assert_eq!(block("$ echo 12\n13\n$ false"), 2);
    assert_eq!(block("$ exit\n$ true"), 1);
}
