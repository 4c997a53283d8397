//! The man pages: one for each command, and one for the whole.

use std::{collections::BTreeMap, io};

use clap::{Command, builder::Resettable};
use clap_mangen::{
    Man,
    roff::{Roff, roman},
};

/// Each page, by the name of its file.
pub fn all() -> io::Result<BTreeMap<String, Vec<u8>>> {
    let mut root = super::public();
    root.build();
    let (mut pages, mut pending) = (BTreeMap::new(), vec![&root]);
    while let Some(command) = pending.pop() {
        pending.extend(command.get_subcommands());
        let man = Man::new(command.clone().after_help(Resettable::Reset))
            .source(concat!("snapfork ", env!("CARGO_PKG_VERSION")))
            .manual("snapfork manual");
        let mut page = Vec::new();
        man.render(&mut page)?;
        page.extend(closing_sections(command).to_roff().bytes());
        pages.insert(man.get_filename(), page);
    }
    Ok(pages)
}

/// The text that ends `--help`, such as examples. clap_mangen would fill it into one paragraph.
fn closing_sections(command: &Command) -> Roff {
    let mut roff = Roff::new();
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    for section in text.split("\n\n").filter(|section| !section.is_empty()) {
        let (heading, body) = section.split_once(":\n").unwrap_or(("Notes", section));
        roff.control("SH", [heading.to_uppercase().as_str()]).control("nf", []);
        for line in body.lines() {
            roff.text([roman(line.strip_prefix("  ").unwrap_or(line))]);
        }
        roff.control("fi", []);
    }
    roff
}
