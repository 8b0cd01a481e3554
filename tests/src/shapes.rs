//! Configurations that both a test and a benchmark use.

/// Data sources whose postconditions each call a function of 200 ms. It needs the providers `local` and `modern`.
pub fn slow_conditions(count: usize) -> String {
    let block = |n| {
        format!(
            r#"data "local_file" "a{n}" {{
              filename = "main.tf"
              lifecycle {{
                postcondition {{
                  condition     = provider::modern::slow("{n} ${{self.id}}")
                  error_message = "Never."
                }}
              }}
            }}
            "#
        )
    };
    let head = "terraform {\n required_providers {\n modern = { source = \"hashicorp/modern\" }\n }\n}\n";
    head.to_owned() + &(0..count).map(block).collect::<String>()
}
