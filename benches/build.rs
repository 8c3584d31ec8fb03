fn main() {
    // The binary embeds this folder, and `include_dir!` does not see files come and go.
    println!("cargo::rerun-if-changed=cuda");
}
