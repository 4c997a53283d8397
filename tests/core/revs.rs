//! Every way to name a step.

use crate::support::Project;

#[track_caller]
fn step_of(project: &Project, rev: &str) -> u64 {
    project.json(&format!("show '{rev}'"))["id"].as_u64().unwrap()
}

#[test]
fn numbers_names_and_the_latest_count_back() {
    let project = Project::basic();
    project.sh("for i in 1 2 3 4; do echo $i >a; snapfork snap; done; snapfork name 'the third' 3");
    for (rev, step) in
        [("2", 2), ("@", 4), ("@~", 3), ("@~0", 4), ("4~3", 1), ("4~1~2", 1), ("the third", 3), ("the third~1", 2)]
    {
        assert_eq!(step_of(&project, rev), step, "{rev}");
    }
    project.snapfork("snap --name 'the third'").says("that name was step 3's");
    project.snapfork("name --remove 'the third'");
    project.try_snapfork("show 'the third'").exits(1).says("names no step");
}

#[test]
fn a_name_that_could_be_read_as_another_rev_is_refused() {
    let project = Project::basic();
    for name in ["12", "@", "10m", "14:30", "prompt", "green", "a~1", ""] {
        project.try_snapfork(&format!("snap --name '{name}'")).exits(1).says("cannot name a step");
    }
    assert_eq!(project.log().len(), 0);
}

#[test]
fn a_time_names_the_last_step_by_then() {
    let project = Project::basic().with_env("TZ", "IST-5:30");
    for seconds in [-3 * 86_400, -3 * 3600, -1800, 0] {
        project.write("a", seconds.to_string());
        project.with_env("SNAPFORK_CLOCK_OFFSET", seconds.to_string()).snap();
    }
    for (rev, step) in [("0s", 4), ("10m", 3), ("2h", 2), ("1h30m", 2), ("2d", 1), ("10m~1", 2)] {
        assert_eq!(step_of(&project, rev), step, "{rev}");
    }
    // The times that `log`, `show` and JSON print are REVs too.
    let log = project.snapfork("log").stdout;
    for (line, step) in log.lines().zip([4, 3, 2, 1]) {
        let time = line.trim_start().split("  ").nth(1).unwrap();
        assert_eq!(step_of(&project, time), step, "{time}");
    }
    let shown = project.shown("2");
    let time = shown.lines().find_map(|line| line.strip_prefix("Time:")).unwrap().trim();
    assert_eq!(step_of(&project, time), 2, "{time}");
    assert_eq!(project.shown(&format!("'{}:a'", &time[11..16])), "-10800");
    assert_eq!(project.shown(&format!("{}:a", project.log()[1]["time"].as_str().unwrap())), "-1800");
    project.try_snapfork("restore 9d").exits(1).says("none is that old");
}

#[test]
fn prompt_names_the_tree_when_a_prompt_was_sent() {
    let project = Project::basic();
    let session = project.session("s");
    session.prompt("first");
    session.runs("echo v2 >a");
    session.runs("echo v3 >a");
    session.send("Stop.plain", &serde_json::Value::Null);
    project.write("a", "by hand");
    session.prompt("second");
    session.runs("echo v4 >a");
    session.send("UserPromptSubmit.task-notification", &serde_json::Value::Null);
    assert_eq!([project.shown("prompt:a"), project.shown("prompt~1:a")], ["by hand", "v1\n"]);
    project.try_snapfork("show prompt~2").exits(1).says("no such prompt");
}

#[test]
fn counting_back_stays_on_the_steps_own_worktree() {
    let project = Project::basic();
    project.sh("git worktree add -q ../linked");
    let linked = project.at("../linked");
    for (step, place) in [&project, &linked, &project, &linked].into_iter().enumerate() {
        place.write("a", (step + 1).to_string());
        place.snap();
    }
    assert_eq!(
        [step_of(&project, "@"), step_of(&project, "3~1"), step_of(&project, "4~1"), step_of(&linked, "@")],
        [3, 1, 2, 4]
    );
    assert_eq!((project.log().len(), project.json("log --all").as_array().unwrap().len()), (2, 4));
    linked.snapfork("restore 1");
    assert_eq!([linked.read("a"), project.read("a")], ["1", "3"]);
    linked.try_snapfork("restore 1 --git").exits(1).says("another worktree");
}

#[test]
fn a_thinned_step_is_an_error_and_not_its_neighbour() {
    let project = Project::basic();
    project.sh("for i in 1 2 3; do echo $i >a; snapfork snap; done; snapfork name kept 1; SNAPFORK_CLOCK_OFFSET=9000000 snapfork gc");
    for rev in ["2", "3~1"] {
        project.try_snapfork(&format!("restore {rev}")).exits(1).says("step 2 is no longer kept");
    }
    assert_eq!(project.read("a"), "3\n");
}
