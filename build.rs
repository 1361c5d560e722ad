fn main() {
    // Cargo cannot see which files `include_dir!` embeds.
    for folder in ["charts", "images", "runtime", "values"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
