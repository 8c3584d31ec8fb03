//! Has the tests compile every Rust block of the README and of `docs/`.

macro_rules! pages {
    ($($module:ident: $file:literal),* $(,)?) => {
        $(
            #[doc = include_str!(concat!("../../docs/", $file))]
            mod $module {}
        )*

        #[test]
        fn every_page_with_rust_is_listed() -> std::io::Result<()> {
            for page in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs"))? {
                let path = page?.path();
                let is_listed = [$($file),*].iter().any(|file| path.ends_with(file));
                if !is_listed && path.extension().is_some_and(|ending| ending == "md") {
                    let has_rust = std::fs::read_to_string(&path)?.contains("```rust");
                    assert!(!has_rust, "add {} to `pages!`", path.display());
                }
            }
            Ok(())
        }
    };
}

pages!(guide: "guide.md", inspecting: "inspecting.md", wgpu: "wgpu.md");

/// As a doc test, the program would look for its shader beside the README.
#[test]
fn the_readmes_only_program_is_the_hello_example() {
    let blocks: Vec<_> = include_str!("../../README.md").split("```rust").skip(1).collect();
    assert_eq!(blocks.len(), 1);
    let shown = blocks[0].lines().skip(1).take_while(|line| *line != "```");
    let example = include_str!("../examples/hello.rs").lines().skip(2);
    assert_eq!(Vec::from_iter(shown), Vec::from_iter(example));
}
