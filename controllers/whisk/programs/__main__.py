import runpy

if __name__ == "__main__":
    # In the manager's image the project's packages are under `kubewright.bundled`.
    project = str(__package__).removesuffix("controllers.whisk.programs")
    runpy.run_module(f"{project}programs.whisk", run_name="__main__")
