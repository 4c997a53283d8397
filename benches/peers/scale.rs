//! What must not grow with the size of things: refs, the timeline, the tree, and work in the background.

use std::{fs, time::Duration};

use snapfork::{
    base::progress::Silent,
    ops::{Access, Workspace},
    project::{Project, Seek, home::Home},
    vault::{record::Kind, tree::Entry},
};

use crate::{
    lab::{LARGE, Lab, SMALL, Site},
    measure::{Contender, mb, ms, peak_memory, race, race_table, row, table},
    peers::Peer,
    speed::step_races,
};

pub fn git_state(lab: &Lab) {
    race_table("Git state");
    let (few, many) = (lab.clone_of(&SMALL, "few").watched(), lab.clone_of(&SMALL, "many").watched());
    many.sh("seq 10000 | sed \"s|.*|create refs/heads/topic/b& $(git rev-parse HEAD)|\" | git update-ref --stdin");
    [&few, &many].into_iter().for_each(|site| site.warm_up());
    let contenders = [("10,000 refs", &many), ("snapfork with one ref", &few)]
        .map(|(name, site)| Contender::new(name, || site.edit(SMALL.file), || site.hook("PostToolUse")));
    race(200, contenders.into()).report("One edit with 10,000 loose refs");

    let (ours, peers) = (lab.clone_of(&LARGE, "ours").watched(), Peer::all(lab, &LARGE, true));
    ours.warm_up();
    let stage = |site: &Site| {
        site.edit(LARGE.file);
        site.run(&format!("git add {}", LARGE.file));
    };
    race(20, vec![Contender::new("snapfork", || stage(&ours), || ours.hook("PostToolUse")), peers[0].stepping(stage)])
        .report("A step after `git add`, large tree");

    if lab.has("time") {
        table("Peak memory", &["Job", "Resident"]);
        let (mut ours, hook) = (ours, ["snapfork", "hook", "claude"]);
        ours.set("SNAPFORK_WATCH", "0");
        let payload = ours.payload("PostToolUse").to_string();
        let report = |job: &str, args: &[&str]| {
            row(&[job.into(), mb(peak_memory(&ours, args, if args == hook { payload.as_bytes() } else { b"" }))])
        };
        ours.edit(LARGE.file);
        report("One edit, large tree, no watcher", &hook);
        stage(&ours);
        report("The same after `git add`", &hook);
        ours.sh("head -c 200000000 /dev/urandom >data.bin");
        report("A new 200 MB file", &hook);
        ours.sh("rm data.bin");
        report("Undoing its deletion", &["snapfork", "restore", "@"]);
        ours.sh("rm data.bin; snapfork purge --project");
        report("The first snapshot", &hook);
    }
}

/// A step that arrives while the watcher rescans, or while maintenance runs.
pub fn busy(lab: &Lab) {
    race_table("One edit in the large tree, beside work in the background");
    let mut site = lab.clone_of(&LARGE, "busy").watched();
    // The watcher then rescans after two seconds of quiet.
    site.set("SNAPFORK_WATCH_IDLE", "8");
    site.warm_up();
    let step = || site.hook("PostToolUse");
    let wait_for_rescan = || {
        std::thread::sleep(Duration::from_millis(2060));
        site.edit(LARGE.file);
    };
    race(20, vec![Contender::new("snapfork", wait_for_rescan, step)]).report("During an idle rescan");

    let is_over = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(std::sync::atomic::Ordering::Relaxed) {
                site.run("nice -n 19 snapfork gc");
            }
        });
        let prepare = || {
            std::thread::sleep(Duration::from_millis(30));
            site.edit(LARGE.file);
        };
        race(300, vec![Contender::new("snapfork", prepare, step)]).report("During maintenance");
        is_over.store(true, std::sync::atomic::Ordering::Relaxed);
    });
}

/// Makes the timeline `steps` long, through the library: a process for each would take ten minutes.
fn lengthen(site: &Site, steps: u64) {
    // SAFETY: no other thread is running.
    unsafe { std::env::set_var("SNAPFORK_HOME", site.root.with_file_name("home/.local/share/snapfork")) };
    let project = Project::require(&Home::find().unwrap(), &site.root, Seek::Nearest).unwrap();
    let mut workspace = Workspace::open(project, Access::Write, &Silent).unwrap();
    let (first, mut record) = (workspace.last_step().unwrap().unwrap(), workspace.last_step().unwrap().unwrap());
    let (objects, timeline) = (&workspace.objects, &mut workspace.timeline);
    record.cause.kind = Kind::Tool;
    while record.step < steps {
        let blob = objects.put_bytes(format!("{}\n", record.step).as_bytes()).unwrap();
        let edit = [("counter".into(), Some(Entry::from_git(gix::objs::tree::EntryKind::Blob, blob.id)))];
        (record.follows, record.step, record.time, record.published) =
            (record.step, record.step + 1, snapfork::base::now(), false);
        record.state.files =
            if record.step == steps { first.state.files } else { objects.edit(first.state.files, &edit).unwrap() };
        timeline.push(&record, objects).unwrap();
    }
    timeline.commit(objects).unwrap();
    fs::remove_file(workspace.vault.dir().join("counter")).unwrap();
}

pub fn long_timeline(lab: &Lab) {
    table("A long timeline", &["Job", "100 steps, ms", "100,000 steps, ms", "Ratio"]);
    let sites = [100, 100_000].map(|steps| {
        let site = lab.clone_of(&SMALL, &format!("timeline-{steps}")).watched();
        site.run("snapfork snap --name start");
        lengthen(&site, steps);
        site.warm_up();
        site
    });
    let compare = |job: &str, prepare: &dyn Fn(&Site), work: &dyn Fn(&Site)| {
        let contenders = sites.each_ref().map(|site| Contender::new("", move || prepare(site), move || work(site)));
        let outcome = race(100, contenders.into());
        let [short, long] = [outcome.ours.median(), outcome.peer.unwrap().1.median()];
        row(&[job.into(), ms(short), ms(long), format!("{:.2}", long / short)]);
    };
    let lines = [
        "log",
        "show 50",
        "show start:.gitignore",
        "show prompt:.gitignore",
        "show 1s~3:.gitignore",
        "brief",
        "status",
        "task show",
        "log --notes",
    ];
    for line in lines {
        compare(&format!("`{line}`"), &|_| {}, &|site| drop(site.run(&format!("snapfork {line}"))));
    }
    compare("One edit through the hook", &|site| site.edit(SMALL.file), &|site| site.hook("PostToolUse"));
}

/// Ten times the paths of the large tree. The files are empty, to spare the disk.
pub fn huge_tree(lab: &Lab) {
    table(
        "Ten times the files",
        &["Files", "Unchanged, ms", "One edit, ms", "p99", "Watcher's memory", "Its CPU in 10 idle seconds"],
    );
    let large = lab.clone_of(&LARGE, "large").watched();
    let (paths, huge) = (large.run("git ls-files"), lab.site("huge").watched());
    for copy in 0..10 {
        for path in paths
            .lines()
            .filter(|path| !path.ends_with(".gitignore"))
            .map(|path| huge.root.join(format!("part{copy}/{path}")))
        {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::File::create(path).unwrap();
        }
    }
    huge.sh("git init -q && git add -A && git commit -qm base");
    huge.settle();
    for (site, file) in [(&large, LARGE.file.to_owned()), (&huge, format!("part7/{}", LARGE.file))] {
        site.warm_up();
        let [unchanged, edited] = step_races(site, &[], &file, 200).map(|race| race.ours);
        let process = format!("/proc/{}", site.json("status")["watcher"]["pid"]);
        let ticks = || {
            fs::read_to_string(format!("{process}/schedstat"))
                .unwrap()
                .split(' ')
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
        };
        std::thread::sleep(Duration::from_secs(1));
        let before = ticks();
        std::thread::sleep(Duration::from_secs(10));
        let idle = (ticks() - before) as f64 / 1e6;
        let resident =
            site.sh(&format!("awk '/VmRSS/ {{ print $2 }}' {process}/status")).parse::<u64>().unwrap() * 1024;
        row(&[
            site.count_files().to_string(),
            ms(unchanged.median()),
            ms(edited.median()),
            ms(edited.p99()),
            mb(resident),
            format!("{} ms", ms(idle)),
        ]);
    }
}
