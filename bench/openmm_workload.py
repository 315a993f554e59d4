#!/usr/bin/env python3
"""usage: openmm_workload.py box|droplet EDGE STEPS
Molecular dynamics of EDGE³ molecules of water, in a periodic box or in a vacuum, on OpenMM's OpenCL platform. For each
line on stdin, it runs STEPS steps and prints the microseconds per step."""

import itertools
import sys
import time

import openmm

SPACING = 0.3107  # nm, for the density of water
# The TIP3P model: mass, charge, sigma and epsilon, and the position in the molecule.
ATOMS = [
    (15.999, -0.834, 0.3151, 0.636, (0.0, 0.0, 0.0)),
    (1.008, 0.417, 1.0, 0.0, (0.07570, 0.05859, 0.0)),
    (1.008, 0.417, 1.0, 0.0, (-0.07570, 0.05859, 0.0)),
]
BONDS = [(0, 1, 0.09572), (0, 2, 0.09572), (1, 2, 0.15139)]


def create_water_system(edge: int, is_periodic: bool) -> tuple[openmm.System, list[openmm.Vec3]]:
    system = openmm.System()
    length = edge * SPACING
    system.setDefaultPeriodicBoxVectors((length, 0, 0), (0, length, 0), (0, 0, length))
    force = openmm.NonbondedForce()
    force.setNonbondedMethod(openmm.NonbondedForce.PME if is_periodic else openmm.NonbondedForce.NoCutoff)
    force.setCutoffDistance(0.9)
    system.addForce(force)
    positions: list[openmm.Vec3] = []
    for cell in itertools.product(range(edge), repeat=3):
        first = len(positions)
        for mass, charge, sigma, epsilon, position in ATOMS:
            system.addParticle(mass)
            force.addParticle(charge, sigma, epsilon)
            positions.append(openmm.Vec3(*(SPACING * index + offset for index, offset in zip(cell, position))))
        for first_atom, second_atom, distance in BONDS:
            system.addConstraint(first + first_atom, first + second_atom, distance)
            force.addException(first + first_atom, first + second_atom, 0, 1, 0)
    return system, positions


def run_batches(is_periodic: bool, edge: int, steps: int) -> None:
    system, positions = create_water_system(edge, is_periodic)
    integrator = openmm.LangevinMiddleIntegrator(300, 10, 0.002)
    integrator.setRandomNumberSeed(1)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"))
    context.setPositions(positions)

    def run_steps(count: int) -> None:
        integrator.step(count)
        # In a box, each step waits for the device, for its list of neighbours.
        if not is_periodic:
            context.getState(getPositions=True)

    for _ in sys.stdin:
        # Warm up: the other variant has just used the device and the caches.
        run_steps(steps // 5 + 1)
        start = time.perf_counter()
        run_steps(steps)
        print(1e6 * (time.perf_counter() - start) / steps, flush=True)


if __name__ == "__main__":
    run_batches(sys.argv[1] == "box", int(sys.argv[2]), int(sys.argv[3]))
