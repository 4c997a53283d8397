use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use crate::support::Project;

/// A `sqlite3` process that keeps `app.db` open.
struct Client(Child, BufReader<ChildStdout>);

impl Client {
    fn open(project: &Project) -> Self {
        let mut command = project.command("sqlite3");
        let mut child = command.args(["-bail", "app.db"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut client = Client(child, output);
        client.run(".timeout 60000\npragma synchronous = off; select count(*) from account;");
        client
    }

    /// Returns once it is done.
    fn run(&mut self, sql: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{sql} select 'done';").unwrap();
        assert!((&mut self.1).lines().any(|line| line.unwrap() == "done"), "sqlite3 failed");
    }
}

/// Like a crash, this leaves the journal behind.
impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

const CHECK: &str = "pragma integrity_check; select count(*), sum(balance) from account";
const SOUND: &str = "ok\n2000|0";
/// Touches many pages, and keeps the sum at zero.
const TRANSFER: &str = "begin; update account set balance = balance + 1 where id % 50 = 0;
    update account set balance = balance - 1, memo = randomblob(200) where id % 50 = 1; commit;";

fn bank(mode: &str) -> Project {
    let project = Project::basic();
    project.sh(&format!(
        "sqlite3 app.db 'pragma journal_mode = {mode}; create table account (id integer primary key, balance, memo);
         create index rich on account (balance);
         insert into account select value, 0, randomblob(200) from generate_series(1, 2000)'"
    ));
    project
}

fn query(project: &Project, sql: &str) -> String {
    project.sh(&format!("sqlite3 app.db '{sql}'"))
}

#[test]
#[ignore = "needs sqlite3"]
fn every_snapshot_under_a_busy_writer_is_consistent() {
    for mode in ["wal", "delete", "truncate", "persist"] {
        let project = bank(mode);
        let mut client = Client::open(&project);
        let snapshots = std::thread::scope(|scope| {
            let snapshots = scope.spawn(|| (0..8).map(|n| project.json(&format!("snap -m {n}"))).collect::<Vec<_>>());
            while !snapshots.is_finished() {
                client.run(&TRANSFER.repeat(20));
            }
            snapshots.join().unwrap()
        });
        for snapshot in snapshots {
            let skipped = snapshot["skipped"].as_array().unwrap();
            assert!(skipped.iter().all(|skipped| skipped["path"] == "app.db-shm"), "{mode}: {snapshot}");
            let copy = format!("../copy{}", snapshot["id"]);
            project.snapfork(&format!("restore {} --to {copy}", snapshot["id"]));
            assert!(!project.at(&copy).exists("app.db-shm"));
            assert_eq!(query(&project.at(&copy), CHECK), SOUND, "{mode}");
        }
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn a_database_that_is_open_is_never_replaced() {
    for mode in ["wal", "delete"] {
        let project = bank(mode);
        let (client, step) = (Client::open(&project), project.snap());
        project.agent_runs("sqlite3 app.db 'delete from account'; rm a");
        for command in [&format!("restore {step} --ignored -- app.db"), "undo"] {
            project.try_snapfork(command).exits(1).says("has this database open");
            assert_eq!(query(&project, CHECK), "ok\n0|");
        }
        assert!(project.exists("a"));
        drop(client);
        project.snapfork("undo");
        assert_eq!(query(&project, CHECK), SOUND, "{mode}");
    }
}

#[test]
#[ignore = "needs sqlite3"]
fn an_undo_still_works_after_the_server_has_closed_the_database() {
    let project = bank("wal");
    let mut client = Client::open(&project);
    client.run(TRANSFER);
    project.agent_runs("sqlite3 app.db 'delete from account'");
    project.try_snapfork("undo").exits(1).says("has this database open");
    drop(client);
    // The last to close it moves the log into the database.
    assert_eq!(query(&project, CHECK), "ok\n0|");
    project.snapfork("undo");
    assert_eq!(query(&project, CHECK), SOUND);
}

#[test]
#[ignore = "needs sqlite3"]
fn rows_that_are_only_in_the_log_come_back() {
    let project = bank("wal");
    Client::open(&project).run(TRANSFER);
    project.agent_runs("rm app.db*");
    project.snapfork("undo");
    assert_eq!(query(&project, "select max(balance) from account"), "1");
}

#[test]
#[ignore = "needs sqlite3"]
fn a_log_that_once_grew_long_costs_only_what_is_in_use() {
    let project = bank("wal");
    project.configure("[capture]\nmax_file_size = '4 MiB'");
    let mut client = Client::open(&project);
    client.run(&format!("pragma wal_autocheckpoint = 0; {} pragma wal_checkpoint;", TRANSFER.repeat(60)));
    client.run(TRANSFER);
    assert!(project.path("app.db-wal").metadata().unwrap().len() > 8 << 20);
    project.snapfork(&format!("restore {} --to ../copy", project.snap()));
    assert_eq!(
        query(&project.at("../copy"), &format!("{CHECK}; select max(balance) from account")),
        format!("{SOUND}\n61")
    );
}

#[test]
#[ignore = "needs sqlite3"]
fn a_later_log_is_not_replayed_over_a_restored_database() {
    let project = bank("wal");
    let step = project.snap();
    Client::open(&project).run("delete from account;");
    project.snapfork(&format!("restore {step} -- app.db"));
    assert_eq!(query(&project, CHECK), SOUND);
}

#[test]
#[ignore = "needs sqlite3"]
fn a_transaction_in_progress_is_saved_with_the_journal_that_takes_it_back() {
    let project = bank("delete");
    let mut client = Client::open(&project);
    client.run("pragma cache_size = 5; begin; update account set balance = 7, memo = randomblob(300);");
    let step = project.snap();
    project.snapfork(&format!("restore {step} --to ../copy"));
    assert_eq!(query(&project.at("../copy"), CHECK), SOUND);
}
