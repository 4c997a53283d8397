use crate::support::Project;

/// The commands that the top help lists.
fn commands(help: &str) -> Vec<&str> {
    let listing = help.split_once("\nOptions:").unwrap().0.lines().filter_map(|line| line.strip_prefix("  "));
    listing.filter_map(|line| line.split(' ').next()).filter(|name| !name.is_empty()).collect()
}

#[test]
fn the_top_help_groups_every_command_and_explains_revs() {
    let project = Project::folder();
    let help = project.snapfork("--help").says("\nGo back:\n  undo ").says("42~1").says("Examples:").stdout;
    assert!(help.lines().all(|line| line.chars().count() <= 100), "{help}");
    project.snapfork("man man");
    let mut listed: Vec<_> = commands(&help).iter().map(|name| format!("snapfork-{name}.1")).collect();
    listed.sort();
    assert_eq!(listed.join("\n"), project.sh("ls man | grep -v -e '^snapfork.1' -e task-"));
}

#[test]
fn every_example_in_the_help_is_accepted_by_the_parser() {
    let project = Project::folder();
    let (top, mut count) = (project.snapfork("--help").stdout, 0);
    let helps = commands(&top).into_iter().map(|name| project.snapfork(&format!("help {name}")).stdout);
    for help in helps.chain([top.clone()]) {
        let examples = help.split_once("Examples:").unwrap_or_default().1.lines();
        for example in examples.filter_map(|line| line.strip_prefix("  snapfork ")) {
            let end = ["  ", " >", " <", " |", " #"].iter().filter_map(|mark| example.find(mark)).min();
            let ran = project.try_snapfork(&format!("--dry-run {}", &example[..end.unwrap_or(example.len())]));
            assert_ne!(ran.code, Some(2), "{example}: {}", ran.stderr);
            count += 1;
        }
    }
    assert!(count > 40, "{count}");
}
