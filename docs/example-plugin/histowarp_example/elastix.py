import tempfile

import numpy as np

from histowarp.plugin import DenseSolver, Flow, Image, InputError, component, option


@component("elastix")
class ElastixBSpline(DenseSolver):
    """elastix's B-spline, by mutual information. It needs the package itk-elastix."""

    spacings: list[int] = option([96, 48, 24], "Pixels between control points.", minimum=4)
    iterations: list[int] = option([150, 150, 200], "Steps on each level.", minimum=1)

    def solve(self, fixed: Image, moving: Image) -> Flow:
        if len(self.spacings) != len(self.iterations):
            raise InputError("elastix needs as many `iterations` as `spacings`: one for each level")
        import itk

        finest = self.spacings[-1]
        maps = itk.ParameterObject.New()
        maps.AddParameterMap(maps.GetDefaultParameterMap("bspline", len(self.spacings), finest))
        maps.SetParameter("GridSpacingSchedule", [str(size / finest) for size in self.spacings])
        maps.SetParameter("MaximumNumberOfIterations", [str(count) for count in self.iterations])
        first, second = (itk.image_from_array(image.pixels) for image in (fixed, moving))
        valid = itk.image_from_array((fixed.valid & moving.valid).astype(np.uint8))
        _, found = itk.elastix_registration_method(
            first, second, parameter_object=maps, fixed_mask=valid
        )
        with tempfile.TemporaryDirectory() as folder:
            field = itk.transformix_deformation_field(second, found, output_directory=folder)
        return Flow(itk.array_from_image(field))
