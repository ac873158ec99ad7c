"""VTK itself reads and contours what Lacuna writes."""

import numpy as np
from file_tool import RANK_COUNTS, ToolCase
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkFiltersCore import (
    vtkCellCenters,
    vtkCellDataToPointData,
    vtkContourFilter,
    vtkMassProperties,
)
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOHDF import vtkHDFReader

CENTRE = np.array([1, 2, 3])
VOXEL = 0.5


def apply(step, data):
    step.SetInputData(data)
    step.Update()
    return step.GetOutput()


def open_file(path):
    reader = vtkHDFReader()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    return reader


def read(reader, time=0):
    reader.UpdateTimeStep(time)
    return reader.GetOutputDataObject(0)


def cell_data(grid, name):
    return vtk_to_numpy(grid.GetCellData().GetArray(name))


def in_cells(points):
    return (vtk_to_numpy(points.GetPoints().GetData()) - CENTRE) / VOXEL


class Case(ToolCase):
    def spheres(self, ranks):
        """The files are moved before they are read."""
        written, moved = self.directory / "written", self.directory / f"moved{ranks}"
        written.mkdir()
        self.tool("sphere", written, ranks=ranks)
        return written.rename(moved)

    def assert_holds_distance(self, grid, radius):
        """Each value is the distance at the centre of the cell that it came from."""
        per_coarse = 2.0 ** cell_data(grid, "level")[:, None]
        centres = (
            np.floor(in_cells(apply(vtkCellCenters(), grid)) * per_coarse) + 0.5
        ) / per_coarse
        expected = np.linalg.norm(centres, axis=1) - radius
        np.testing.assert_allclose(cell_data(grid, "phi"), expected, 0, 1e-13)

    def assert_is_one_sphere(self, grid, radius):
        self.assert_holds_distance(grid, radius)
        self.assertEqual(set(cell_data(grid, "level")), {0, 1})
        volumes = cell_data(apply(vtkCellSizeFilter(), grid), "Volume")
        self.assertAlmostEqual(volumes.sum(), (24 * VOXEL) ** 3)

        contour = vtkContourFilter()
        contour.SetInputArrayToProcess(0, 0, 0, 0, "phi")
        contour.SetValue(0, 0)
        surface = apply(contour, apply(vtkCellDataToPointData(), grid))
        mass = vtkMassProperties()
        mass.SetInputData(surface)
        # A second surface on the fine half would add 50%.
        area = mass.GetSurfaceArea() / (4 * np.pi * (radius * VOXEL) ** 2)
        error = abs(np.linalg.norm(in_cells(surface), axis=1) - radius).max()
        print(f"radius {radius}: {area:.4f} of the area, at most {error:.3f} coarse cells off")
        self.assertAlmostEqual(area, 1, delta=0.03)
        self.assertLess(error, 0.1)

    def test_two_levels_give_one_surface(self):
        for ranks in RANK_COUNTS:
            self.assert_is_one_sphere(read(open_file(self.spheres(ranks) / "levels.vtkhdf")), 8)

    def test_each_step_of_a_series_has_its_own_cells(self):
        for ranks in RANK_COUNTS:
            reader = open_file(self.spheres(ranks) / "run.vtkhdf")
            times = reader.GetOutputInformation(0).Get(
                vtkStreamingDemandDrivenPipeline.TIME_STEPS()
            )
            self.assertEqual(times, (0, 0.25, 0.5, 0.7))
            self.assert_is_one_sphere(read(reader, 0), 5)
            self.assertEqual(read(reader, 0.25).GetNumberOfCells(), 0)
            points = read(reader, 0.5)
            self.assertEqual(points.GetNumberOfPoints(), 24**3)
            self.assert_holds_distance(points, 6)
            self.assert_is_one_sphere(read(reader, 0.7), 8)
