//! Keeps what another program quotes from its input out of its errors. It may be a Secret's value.

use regex_lite::Regex;

/// Where Go's parsers, kustomize and the API server quote their input. The groups are what comes before and after.
const QUOTATIONS: [&str; 19] = [
    r"(invalid document separator: ---).*",
    r"(?s)((?:file sources|env source files): \[[^\]=]*=).*",
    r"(?s)(expected [^\n]*?, got )&.*",
    r"(?s)(valueUnstructured\{Value:).*",
    r"(anchor ')[^'\n]*",
    r"(?s)(cannot (?:unmarshal|decode) !\S* `).*",
    r"(cannot unmarshal number )[-+.\d]\S*",
    r"((?:invalid|[uU]nsupported) map key).*",
    r"(?s)(error found in #\d+ byte of ).*",
    r#"(patch: Invalid value: ")(?:[^"\\]|\\.)*"#,
    r"(patch: Invalid value: )[{\[].*",
    r"(?s)(literal sources )(?:.*(, expected key=value)|.*)",
    r"(?s)(line )\[[\d ]*\]( has invalid utf8 bytes).*",
    r#"(: )"[^\n]*"( is not a valid key name)"#,
    r"(?s)(with config: `).*\n(`)",
    r"(?s)(\[patch: ).*",
    r"(?s)(evalsymlink failure on ')[^'\n]*(?:\n|: ).*",
    r"(?s)(node contents:).*",
    r"(?s)(out of bounds for value ).*",
];

pub fn without_quotations(text: &str) -> String {
    let patterns = QUOTATIONS.iter().map(|pattern| Regex::new(pattern).expect("the patterns are constant"));
    patterns.fold(text.to_owned(), |text, pattern| pattern.replace_all(&text, "${1}***${2}").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_parser_quotes_is_masked() {
        for text in [
            ".stringData.pw: expected string, got &value.valueUnstructured{Value:4711}",
            ".stringData: expected map, got &{4711}",
            "yaml: unknown anchor 'x4711' referenced",
            "yaml: cannot decode !!str `x4711` as a !!int",
            r#"yaml: invalid map key: map[interface {}]interface {}{"x4711":interface {}(nil)}"#,
            r#""" is invalid: patch: Invalid value: "{\"stringData\":{\"pw\":4711}}": cannot convert"#,
            "loading KV pairs: literal sources [a=4711 x4711]: invalid literal source x4711, expected key=value",
            "env source files: [f]: line [52 55] has invalid utf8 bytes : a=4711",
            "trouble configuring builtin PatchTransformer with config: `\npatch: 4711\n`: from [patch: \"4711\"]",
            "evalsymlink failure on '/app/stringData: {a: 4711}' : lstat /app/stringData: {a: 4711}",
            "expected MappingNode but got ScalarNode: node contents:\n4711",
        ] {
            let masked = without_quotations(text);
            assert!(!masked.contains("4711") && masked.contains("***") && masked[..12] == text[..12], "{masked}");
        }
        assert_eq!(without_quotations("release: not found"), "release: not found");
    }
}
