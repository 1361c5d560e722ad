//! A disk that is really full: a small tmpfs, which only root can mount.

use crate::harness::bucket::Bucket;
use crate::harness::{Project, STACK_FILE, files_under};

crate::trials![a_full_disk_gives_a_clear_error_and_loses_nothing];

struct Mounted(std::path::PathBuf);

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = duct::cmd!("umount", "--lazy", &self.0).run();
    }
}

fn a_full_disk_gives_a_clear_error_and_loses_nothing() {
    let project = Project::new("full");
    std::fs::create_dir(&project.home).unwrap();
    duct::cmd!("mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", &project.home).run().unwrap();
    let _mounted = Mounted(project.home.clone());
    // So that it is purged while its disk is still there.
    let project = project;
    project.write(
        STACK_FILE,
        "version: 1\nname: full\ncomponents: { minio: {} }\nseeds: { a: { from: ../a.bin, to: 's3://lakehouse' } }",
    );
    project.run(&["up", "--target", "local"]).succeeds();
    let [old, new] = [1, 2].map(|byte| vec![byte; 20 << 20]);
    project.write("a.bin", &old);
    project.run(&["seed"]).succeeds();
    project.run(&["snapshot", "save", "old"]).succeeds();
    let bucket = Bucket::of(&project);
    bucket.put("b", "b".repeat(1 << 20));

    let ballast = project.home.join("ballast");
    std::fs::write(&ballast, vec![0; 200 << 20]).unwrap_err();
    project.write("a.bin", &new);
    for command in [&["seed"][..], &["snapshot", "save", "new"], &["snapshot", "restore", "old"]] {
        project.run(command).exits(1).says("free some space");
    }
    assert!(bucket.contents("")["a.bin"] == old && bucket.names("") == ["a.bin", "b"]);
    assert!(files_under(&project.home.join("snapshots/full/incoming")).is_empty());
    project.run(&["down"]).succeeds();
    project.run(&["up"]).exits(1).says("are free for");

    std::fs::remove_file(ballast).unwrap();
    project.run(&["up"]).succeeds();
    project.run(&["seed"]).succeeds();
    assert!(bucket.contents("")["a.bin"] == new);
    project.run(&["snapshot", "restore", "old"]).succeeds();
    assert!(bucket.contents("")["a.bin"] == old);
}
