//! The chart in `docs/performance.md`.

use std::fmt::Write;

use crate::measure::{Race, ms};

/// A pair of bars for each job, on one linear scale.
pub fn svg(jobs: &[(String, Race)]) -> String {
    const LEFT: f64 = 190.0;
    const WIDTH: f64 = 400.0;
    let longest =
        jobs.iter().filter_map(|(_, race)| race.peer.as_ref()).map(|(_, times)| times.median()).fold(1.0, f64::max);
    let height = 50 + jobs.len() * 46;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{height}" font-family="sans-serif" font-size="13" fill="#24292f">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="24" font-size="15" font-weight="bold">One step, with each tool's watcher running (median of whole processes)</text>
"##
    );
    for (at, (job, race)) in jobs.iter().enumerate() {
        let top = 44 + at * 46;
        writeln!(svg, r#"<text x="10" y="{}">{job}</text>"#, top + 22).unwrap();
        let peer = race.peer.iter().map(|(name, times)| (name.as_str(), times.median(), "#afb8c1"));
        for (row, (name, time, colour)) in
            [("snapfork", race.ours.median(), "#1a7f37")].into_iter().chain(peer).enumerate()
        {
            let (y, width) = (top + row * 18, time / longest * WIDTH);
            writeln!(svg, r#"<rect x="{LEFT}" y="{y}" width="{width:.1}" height="15" fill="{colour}"/>"#).unwrap();
            writeln!(svg, r#"<text x="{:.1}" y="{}">{} ms, {name}</text>"#, LEFT + width + 6.0, y + 12, ms(time))
                .unwrap();
        }
    }
    svg + "</svg>\n"
}
