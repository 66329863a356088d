name: toolkit
config-version: 2
