//! Times snapfork beside its peers, as whole processes. Run it with `benches/run`.

mod chart;
mod days;
mod disk;
mod floor;
mod lab;
mod measure;
mod odd;
mod peers;
mod scale;
mod speed;

use lab::Lab;

type Suite = fn(&Lab);

const SUITES: [(&str, Suite); 13] = [
    ("steps", speed::steps),
    ("restore", speed::restore),
    ("floors", floor::all),
    ("fork", speed::fork),
    ("first", speed::first_snapshot),
    ("state", scale::git_state),
    ("busy", scale::busy),
    ("timeline", scale::long_timeline),
    ("huge", scale::huge_tree),
    ("odd", odd::inputs),
    ("commands", odd::commands),
    ("disk", disk::all),
    ("days", days::heavy_use),
];

fn main() {
    // `cargo test --all-targets` runs this too, and without `--bench`.
    let args: Vec<String> = std::env::args().skip(1).collect();
    if !args.iter().any(|arg| arg == "--bench") {
        return;
    }
    let wanted: Vec<_> = args.iter().filter(|arg| !arg.starts_with('-')).collect();
    if let Some(unknown) = wanted.iter().find(|name| SUITES.iter().all(|(suite, _)| suite != **name)) {
        panic!("there is no suite {unknown}; choose among {:?}", SUITES.map(|(name, _)| name));
    }
    let lab = Lab::new();
    println!("{}", lab.versions());
    for (name, suite) in
        SUITES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        suite(&lab);
        // For minutes after a large deletion, ext4 with no journal is slow to create files. That
        // would swamp the quickest jobs, so their suites come first and leave their files.
        if !["steps", "restore", "floors"].contains(name) {
            lab.clear();
        }
    }
    lab.clear();
}
