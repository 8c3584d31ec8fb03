//! Matrix Market files as people write them, and as they get them wrong.

use command_graph_examples::cg::LinearSystem;

const GENERAL: &str = "%%MatrixMarket matrix coordinate real general\n";

#[test]
fn spellings_of_one_matrix_agree() {
    for file in [
        &format!("{GENERAL}2 2 4\n1 1 4.0\n1 2 -1\n2 1 -1\n2 2 4e0"),
        "%%MatrixMarket matrix coordinate integer symmetric\n% note\n\n2 2 3\n2 2 4\n2 1 -1\n1 1 4\n\n",
        "\u{feff}%%MatrixMarket  MATRIX coordinate real symmetric\r\n2\t2\t3\r\n 1 1 4\r\n2 1 -1\r\n2 2 4\r\n",
    ] {
        let system = LinearSystem::from_matrix_market(file.as_bytes()).unwrap();
        assert_eq!(system.row_starts, [0, 2, 4]);
        assert_eq!(system.columns, [0, 1, 0, 1]);
        assert_eq!(system.values, [1.0, -0.25, -0.25, 1.0]);
    }
}

#[test]
fn refusals_say_what_is_wrong() {
    for (body, expected) in [
        ("", "the size line is missing"),
        ("2 3 2\n1 1 1\n2 2 1", "must be square"),
        ("2 2 3\n1 1 1\n2 2 1", "line 2 promises 3 entries, but 2 follow"),
        ("2 2 2\n1 1 1\n3 2 1", "line 4: expected `ROW COLUMN VALUE` with indices from 1 to 2"),
        ("2 2 2\n1 1 1,5\n2 2 1", "line 3"),
        ("2 2 2\n1 1 nan\n2 2 1", "line 3"),
        ("2 2 2\n1 1 1\n2 2 -1", "row 2 has -1 on the diagonal"),
        ("2 2 3\n1 1 4\n2 2 4\n1 2 1", "(1, 2) is 1, but (2, 1) is 0"),
    ] {
        let error =
            LinearSystem::from_matrix_market(format!("{GENERAL}{body}").as_bytes()).unwrap_err();
        assert!(error.to_string().contains(expected), "{body:?} gave: {error}");
    }
}
