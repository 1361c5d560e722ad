//! `seed`: what it uploads, what it removes, and what it refuses.

use crate::harness::bucket::Bucket;
use crate::harness::server::{Server, dead_url, sha256};
use crate::harness::{Outcome, Project, shared_stack};

crate::trials![
    a_folder_is_mirrored_and_other_objects_are_kept,
    a_glob_keeps_the_folders_that_it_matched,
    a_file_that_moves_to_another_seed_is_kept,
    a_large_file_arrives_whole,
    many_small_files_arrive_under_any_name,
    a_url_is_downloaded_again_only_when_it_changes,
    an_unreachable_url_suggests_the_sample,
    a_download_with_the_wrong_checksum_is_refused,
    a_bad_source_replaces_nothing,
    a_sample_replaces_real_data_only_when_agreed,
    an_object_from_elsewhere_is_replaced_only_when_agreed,
];

const SAMPLE: &str = "data/yellow_sample.parquet";

/// Seeds `s3://lakehouse/NAME/`.
pub fn seed(project: &Project, name: &str, fields: &str, options: &[&str]) -> Outcome {
    let body =
        format!("components: {{ minio: {{}} }}\nseeds:\n  {name}: {{ {fields}, to: 's3://lakehouse/{name}/' }}\n");
    let mut command = project.command(&[&["seed", "-f", project.variant(&body)], options].concat());
    project.finish(command.env("LAKEHOUSE_CACHE", project.folder.join("cache")))
}

fn a_folder_is_mirrored_and_other_objects_are_kept() {
    let project = shared_stack();
    let (bucket, run) = (Bucket::of(&project), || seed(&project, "folder", "from: ../folder", &[]).succeeds());
    for name in ["a.parquet", "y=1/é +&%.parquet", ".hidden"] {
        project.write(&format!("folder/{name}"), project.read(SAMPLE));
    }
    project.write("folder/note.txt", "old");
    bucket.put("folder/theirs.txt", "not ours");
    run().says("3 files, 2,000 rows");
    run().says("unchanged");

    std::fs::remove_file(project.folder.join("folder/a.parquet")).unwrap();
    project.write("folder/note.txt", "new");
    run().says("2 files, 1,000 rows");
    assert_eq!(bucket.names("folder/"), ["note.txt", "theirs.txt", "y=1/é +&%.parquet"]);
    assert_eq!(bucket.contents("folder/")["note.txt"], b"new");
}

fn a_glob_keeps_the_folders_that_it_matched() {
    let project = shared_stack();
    for name in ["m=1/a.csv", "m=2/a.csv", "m=2/a.txt"] {
        project.write(&format!("months/{name}"), name);
    }
    seed(&project, "glob", "from: '../months/*/*.csv'", &[]).succeeds();
    assert_eq!(Bucket::of(&project).names("glob/"), ["m=1/a.csv", "m=2/a.csv"]);
}

fn a_file_that_moves_to_another_seed_is_kept() {
    let project = shared_stack();
    let seeds = "{ a: { from: ../a, to: 's3://lakehouse/moved' }, b: { from: ../b, to: 's3://lakehouse/moved' } }";
    let file = project.variant(&format!("components: {{ minio: {{}} }}\nseeds: {seeds}"));
    ["a/1", "b/2", "b/3"].iter().for_each(|path| project.write(path, path));
    project.run(&["seed", "-f", file]).succeeds();
    std::fs::rename(project.folder.join("b/3"), project.folder.join("a/3")).unwrap();
    project.run(&["seed", "-f", file, "--yes"]).succeeds();
    assert_eq!(Bucket::of(&project).names("moved/"), ["1", "2", "3"]);
}

fn a_large_file_arrives_whole() {
    let project = shared_stack();
    let bytes: Vec<u8> = (0..9_000_001_u32).flat_map(u32::to_le_bytes).collect();
    project.write("large.bin", &bytes);
    seed(&project, "large", "from: ../large.bin", &[]).succeeds();
    assert!(Bucket::of(&project).contents("large/")["large.bin"] == bytes);
    seed(&project, "large", "from: ../large.bin", &[]).succeeds().says("unchanged");
}

fn many_small_files_arrive_under_any_name() {
    let project = shared_stack();
    let names = (0..250).map(|number| format!("y={}/{number} é+%{}.txt", number % 3, "long".repeat(number % 40)));
    let files: std::collections::BTreeMap<_, _> = names.zip(0..).map(|(name, size)| (name, vec![b'x'; size])).collect();
    files.iter().for_each(|(name, bytes)| project.write(&format!("many/{name}"), bytes));
    seed(&project, "many", "from: ../many", &[]).succeeds();
    assert!(
        Bucket::of(&project).contents("many/") == files && Bucket::of(&project).names("lakehouse-upload").is_empty()
    );
    seed(&project, "many", "from: ../many", &[]).succeeds().says("unchanged");
}

fn a_url_is_downloaded_again_only_when_it_changes() {
    let (project, server) = (shared_stack(), Server::serving(b"first"));
    let run = || seed(&project, "url", &format!("from: '{}/a%20b.txt?token=1'", server.url), &[]).succeeds();
    run();
    run().says("unchanged");
    assert_eq!(server.downloads(), 1);
    server.serve(b"second");
    run();
    assert_eq!(Bucket::of(&project).contents("url/")["a b.txt"], b"second");
}

fn an_unreachable_url_suggests_the_sample() {
    let fields = format!("from: '{}/trips.parquet?token=private', sample: ../{SAMPLE}", dead_url());
    let outcome = seed(&shared_stack(), "unreachable", &fields, &[]).exits(1).says("cannot download").says("--sample");
    assert!(!outcome.stderr.contains("private"), "{}", outcome.stderr);
}

fn a_download_with_the_wrong_checksum_is_refused() {
    let (project, server) = (shared_stack(), Server::serving(b"tampered"));
    let fields = format!("from: '{}/a.txt', sha256: {}", server.url, sha256(b"genuine"));
    seed(&project, "checksum", &fields, &[]).exits(1).says("refused a.txt").says("checksum");
    assert!(Bucket::of(&project).names("checksum/").is_empty());
    server.serve(b"genuine");
    seed(&project, "checksum", &fields, &[]).succeeds();
}

fn a_bad_source_replaces_nothing() {
    let project = shared_stack();
    let (whole, run) = (project.read(SAMPLE), || seed(&project, "bad", "from: ../bad", &[]));
    project.write("bad/a.parquet", &whole);
    run().succeeds();
    project.write("bad/a.parquet", &whole[..whole.len() / 2]);
    run().exits(2).says("a.parquet is not a whole Parquet file");
    std::fs::remove_file(project.folder.join("bad/a.parquet")).unwrap();
    run().exits(2).says("there are no files there");
    assert!(Bucket::of(&project).contents("bad/")["a.parquet"] == whole);

    project.write("bad/a.csv", "a\n1\n");
    run().succeeds();
    for (text, message) in [("<html>Log in</html>", "a.csv is a web page"), ("", "a.csv is now empty")] {
        project.write("bad/a.csv", text);
        run().exits(2).says(message);
    }
    assert_eq!(Bucket::of(&project).contents("bad/")["a.csv"], b"a\n1\n");
}

fn a_sample_replaces_real_data_only_when_agreed() {
    let project = shared_stack();
    project.write("real.txt", "real");
    project.write("sample.txt", "sample");
    let run = |options: &[&str]| seed(&project, "swap", "from: ../real.txt, sample: ../sample.txt", options);
    let names = || Bucket::of(&project).names("swap/");
    run(&["--sample"]).succeeds();
    run(&[]).succeeds();
    assert_eq!(names(), ["real.txt"]);
    run(&["--sample"]).exits(2).says("Replace the real data").says("--yes");
    assert_eq!(names(), ["real.txt"]);
    run(&["--sample", "--yes"]).succeeds();
    assert_eq!(names(), ["sample.txt"]);
}

fn an_object_from_elsewhere_is_replaced_only_when_agreed() {
    let project = shared_stack();
    let bucket = Bucket::of(&project);
    project.write("clash.txt", "ours");
    bucket.put("clash/clash.txt", "theirs");
    seed(&project, "clash", "from: ../clash.txt", &[]).exits(2).says("s3://lakehouse/clash/clash.txt");
    assert_eq!(bucket.contents("clash/")["clash.txt"], b"theirs");
    seed(&project, "clash", "from: ../clash.txt", &["--yes"]).succeeds();
    assert_eq!(bucket.contents("clash/")["clash.txt"], b"ours");
}
