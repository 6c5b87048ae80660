"""What a finding is handed on as: a program, a report, or a case for hipBLASLt's own tools."""
