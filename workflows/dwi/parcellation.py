"""The regions of a connectome, in the T1w image's own space."""

from __future__ import annotations

import zlib
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np

from ..atlas import Atlas, load_atlas
from ..errors import ScanError
from ..reader import read_image
from ..transform import Transform
from ..volume import Volume

# In the order of FreeSurfer's labels 1 to 75, without 42, the medial wall.
DESTRIEUX = """
G_and_S_frontomargin G_and_S_occipital_inf G_and_S_paracentral G_and_S_subcentral
G_and_S_transv_frontopol G_and_S_cingul-Ant G_and_S_cingul-Mid-Ant G_and_S_cingul-Mid-Post
G_cingul-Post-dorsal G_cingul-Post-ventral G_cuneus G_front_inf-Opercular G_front_inf-Orbital
G_front_inf-Triangul G_front_middle G_front_sup G_Ins_lg_and_S_cent_ins G_insular_short
G_occipital_middle G_occipital_sup G_oc-temp_lat-fusifor G_oc-temp_med-Lingual
G_oc-temp_med-Parahip G_orbital G_pariet_inf-Angular G_pariet_inf-Supramar G_parietal_sup
G_postcentral G_precentral G_precuneus G_rectus G_subcallosal G_temp_sup-G_T_transv
G_temp_sup-Lateral G_temp_sup-Plan_polar G_temp_sup-Plan_tempo G_temporal_inf G_temporal_middle
Lat_Fis-ant-Horizont Lat_Fis-ant-Vertical Lat_Fis-post Pole_occipital Pole_temporal S_calcarine
S_central S_cingul-Marginalis S_circular_insula_ant S_circular_insula_inf S_circular_insula_sup
S_collat_transv_ant S_collat_transv_post S_front_inf S_front_middle S_front_sup
S_interm_prim-Jensen S_intrapariet_and_P_trans S_oc_middle_and_Lunatus S_oc_sup_and_transversal
S_occipital_ant S_oc-temp_lat S_oc-temp_med_and_Lingual S_orbital_lateral S_orbital_med-olfact
S_orbital-H_Shaped S_parieto_occipital S_pericallosal S_postcentral S_precentral-inf-part
S_precentral-sup-part S_suborbital S_subparietal S_temporal_inf S_temporal_sup
S_temporal_transverse
"""
FIRST_LABELS = {"lh": 11101, "rh": 12101}


def destrieux(path: Path) -> Atlas:
    """The 148 cortical regions of FreeSurfer's aparc.a2009s+aseg."""
    regions = {
        first + place + (place >= 41): f"ctx_{side}_{name}"
        for side, first in FIRST_LABELS.items()
        for place, name in enumerate(DESTRIEUX.split())
    }
    if path.suffix != ".mgz":
        labels = read_image(path)[0]
    else:
        try:
            image = nib.MGHImage.from_filename(path)
            labels = Volume(np.asarray(image.dataobj), image.affine)
        except (OSError, EOFError, ValueError, TypeError, zlib.error) as error:
            raise ScanError(f"{path} cannot be read ({error}); copy it again") from error
    atlas = Atlas.of("Destrieux", labels, regions)
    if not atlas.nodes.data.any():
        raise ScanError(f"{path} has none of the Destrieux labels")
    return replace(atlas, nodes=atlas.nodes.cropped(margin_mm=8))


def from_template(path: Path | None, brain: Volume, transform: Transform) -> Atlas:
    """AAL3, or the atlas at `path`, on a 2 mm grid around the subject's `brain`."""
    atlas, grid = load_atlas(path), brain.isotropic(2.0, margin_mm=8)
    points = nib.affines.apply_affine(grid.affine, np.indices(grid.data.shape).T).T
    nodes = atlas.nodes.at(transform.to_template(points), order=0)
    return replace(atlas, nodes=grid.with_data(nodes))
