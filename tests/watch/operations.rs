//! Random file operations, for property tests.

/// A few operations on a few paths, of which some will fail.
pub fn random_script(rng: &mut fastrand::Rng) -> String {
    (0..rng.usize(1..=4)).map(|_| format!("({}) 2>/dev/null || true\n", random_command(rng))).collect()
}

fn random_command(rng: &mut fastrand::Rng) -> String {
    let mut path = || (0..rng.usize(1..=3)).map(|_| ["p", "q", "r"][rng.usize(..3)]).collect::<Vec<_>>().join("/");
    let (a, b, n) = (path(), path(), rng.u32(10..100));
    match rng.usize(..20) {
        0..=3 => format!("mkdir -p {a} && echo {n} >{a}/f{}", n % 3),
        4 => format!("echo {n} >{a}"),
        5 => format!("echo {n} >>{a}/f0"),
        6 => format!("rm -rf {a}"),
        7 | 8 => format!("mv -T {a} {b}"),
        9 => format!("rm -rf ../away; mv {a} ../away; echo {n} >../away/f0"),
        10 => format!("mv -T ../away {a}"),
        11 => format!("mv {a} swap && mv -T {b} {a} && mv -T swap {b}"),
        12 => format!("rm -rf {a} && ln -s gone {a}"),
        13 => format!("chmod {} {a}", ["700", "755", "775"][n as usize % 3]),
        14 => format!("echo f{} >{a}/.gitignore", n % 3),
        15 => "git add -A".into(),
        16 => format!("touch {a}/CACHEDIR.TAG"),
        17 => format!("rm {a}/CACHEDIR.TAG {b}/.gitignore"),
        18 => format!("cp -p {a}/f0 ../same && echo {n} >{a}/f0 && touch -r ../same {a}/f0"),
        _ => format!("rm -rf {a} && mkdir -p {a}/x/y && echo {n} >{a}/x/y/f"),
    }
}
