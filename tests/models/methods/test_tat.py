import copy
import math

import pytest
import safetensors.torch
import torch
from torch import nn

from bids_app.models.batch import Domains
from bids_app.models.errors import ModelError, ModelNotFoundError
from bids_app.models.fitting import new_model, train_model
from bids_app.models.initialisation import load_imagenet
from bids_app.models.methods.tat import transferability_aware_attention, transferability_graph
from bids_app.models.networks.dropout import Dropout
from bids_app.models.networks.heads import (
    Discriminator,
    domain_loss,
    reverse_gradient,
    transferability,
)
from bids_app.models.networks.vit import (
    PatchEmbedding,
    VisionTransformer,
    attention,
    graph_guided_attention,
)
from bids_app.models.novelty import Novelty, entropy_bits
from bids_app.models.presets import preset_settings
from bids_app.models.settings import OpenSetSettings
from bids_app.models.training import Trainer
from tests.datasets import cohort, description

PAPER = preset_settings("paper", "tat", "connectome")


def test_eqs_1_and_10_label_the_source_one():
    loss = domain_loss(torch.tensor([0.8]).logit(), torch.tensor([0.4]).logit())
    assert float(loss) == pytest.approx(-(math.log(0.8) + math.log(0.6)) / 2)


def test_eq_2_is_entropy_in_bits():
    scores = transferability(torch.tensor([0, math.log(9), 200]))
    assert scores.tolist() == pytest.approx([1, 0.468996, 0], abs=1e-5)


def test_eq_3_averages_outer_products_without_gradient():
    graph = transferability_graph(torch.tensor([[[1.0, 0.5]], [[0.2, 1.0]]], requires_grad=True))
    assert not graph.requires_grad
    torch.testing.assert_close(graph, torch.tensor([[1, 1, 1], [1, 0.52, 0.35], [1, 0.35, 0.625]]))


def test_eq_4_scales_attention_after_the_softmax():
    value = torch.tensor([3.0, 6, 9]).view(1, 1, 3, 1)
    scores = torch.tensor([[[0.5, 0.0]]])
    out = transferability_aware_attention(torch.zeros(1, 1, 1, 1), value, value, scores)
    assert float(out) == pytest.approx((3 + 3 + 0) / 3)


def test_eq_7_scales_logits_before_the_softmax():
    query, key = torch.ones(2, 4), torch.tensor([[1.0] * 4, [2.0] * 4])
    out = graph_guided_attention(
        query, key, torch.tensor([[0.0], [1]]), torch.tensor([[1, 0.5], [0, 1]])
    )
    assert out[:, 0].tolist() == pytest.approx([0.5, 1 / (1 + math.exp(-4))])


def test_attention_over_many_tokens_in_bf16_follows_the_plain_equation():
    parts = torch.randn(3, 2, 2, 300, 16, generator=torch.manual_seed(0), requires_grad=True)
    query, key, value = parts
    plain, quick = torch.softmax(query @ key.mT / 4, dim=-1) @ value, attention(*parts.bfloat16())
    torch.testing.assert_close(quick.float(), plain, atol=0.02, rtol=0)
    slopes = [torch.autograd.grad(out.float().square().sum(), parts)[0] for out in (plain, quick)]
    assert (slopes[0] - slopes[1]).norm() < 0.02 * slopes[0].norm()


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    layer, ones = Dropout(0.2), torch.ones(301, 333)
    dropped = layer(ones)
    assert dropped.unique().tolist() == [0, 1.25]
    assert float((dropped == 0).float().mean()) == pytest.approx(0.2, abs=0.005)
    assert torch.equal(layer.eval()(ones), ones)


def test_eq_11_weighs_its_terms_by_alpha_and_beta():
    described = description("tat", "connectome", {"tat": {"alpha": 0.3, "beta": 0.07}}, steps=4)
    source, trainer = cohort(described, 20, 0), Trainer()
    new_model(described, trainer).method.adapt(
        Domains(source, source.unlabelled(), torch.ones(2) / 2), trainer
    )
    row = trainer.history[-1]
    expected = row["source_loss"] + 0.3 * row["global_loss"] + 0.07 * row["local_loss"]
    assert row["joint_loss"] == pytest.approx(expected, rel=1e-5)


def test_eqs_12_and_13_reject_above_tau_in_bits():
    logits = torch.tensor([[0.75, 0.25], [0.76, 0.24]]).log()
    assert float(entropy_bits(logits)[0]) == pytest.approx(0.811278)
    assert Novelty(OpenSetSettings(tau=0.8)).is_unknown(logits, torch.zeros(2)).tolist() == [
        True,
        False,
    ]


def test_the_gradient_really_reverses():
    torch.manual_seed(0)
    discriminator, features = Discriminator(4, 8).eval(), torch.randn(2, 6, 4, requires_grad=True)
    wanted = [features, discriminator.layers[0].weight]
    plain = torch.autograd.grad(domain_loss(*discriminator(features)), wanted)
    reversed_ = torch.autograd.grad(discriminator.adversarial_loss(*features, 0.5), wanted)
    torch.testing.assert_close(reversed_[0], -0.5 * plain[0])
    torch.testing.assert_close(reversed_[1], plain[1])
    assert torch.equal(reverse_gradient(features, 0.5), features)


@pytest.mark.parametrize("kind", ["connectome", "t1w"])
def test_a_graph_of_ones_and_scores_of_one_is_a_plain_vit(kind):
    described = description("tat", kind)
    tat, inputs = (
        new_model(described, Trainer()).method,
        cohort(described, 3, 0).inputs(slice(None)),
    )
    tat.aware.fill_(True)
    plain = tat.vit.norm(tat.vit(inputs)[:, 0])
    assert not torch.allclose(tat.encode(inputs).features, plain, atol=1e-4)
    tat.local.layers[-1].weight.zero_()
    torch.testing.assert_close(tat.encode(inputs).features, plain, atol=1e-5, rtol=1e-4)
    tat.graph.uniform_()
    assert not torch.allclose(tat.encode(inputs).features, plain, atol=1e-6)


def test_adaptation_learns_a_graph_and_ablations_remove_a_discriminator():
    described = description("tat", "connectome")
    source = cohort(described, 24, 0)
    domains = Domains(source, cohort(described, 24, 1, shift=1).unlabelled(), torch.ones(2) / 2)
    model = train_model(described, source, Trainer())
    for change, still in (
        ({}, set()),
        ({"alpha": 0}, {"overall"}),
        ({"beta": 0}, {"local", "graph"}),
    ):
        tat = copy.deepcopy(
            model.as_method("tat", description("tat", "connectome", {"tat": change}).settings)
        ).method
        tat.adapt(domains, Trainer())
        before = model.method.state_dict()
        moved = {
            name.split(".")[0]
            for name, v in tat.state_dict().items()
            if not torch.equal(v, before[name])
        }
        assert {"overall", "local", "graph", "vit"} - moved == still


def test_padding_drops_no_region():
    embedding = PatchEmbedding((148, 148), PAPER.network)
    assert (embedding.patch, embedding.grid) == (9, (17, 17))
    matrix = torch.zeros(1, 148, 148)
    matrix[0, 147, 0] = 1
    patches = embedding.patches(matrix).sum(dim=2)
    assert patches.nonzero().tolist() == [[0, 16 * 17]]
    assert embedding.spread(patches)[0].nonzero().amin(dim=0).tolist() == [144, 0]


def test_the_imagenet_blocks_match_torchs_own_transformer():
    vit = VisionTransformer((148, 148), PAPER.network).eval()
    try:
        assert load_imagenet(vit, PAPER.network.imagenet) == 12 * 12 + 4
    except ModelNotFoundError:
        pytest.skip("Hugging Face cannot be reached")
    from huggingface_hub import hf_hub_download

    weights = safetensors.torch.load_file(
        hf_hub_download(PAPER.network.imagenet, "model.safetensors")
    )
    names = {
        "self_attn.in_proj_": "attn.qkv.",
        "self_attn.out_proj.": "attn.proj.",
        "linear1.": "mlp.fc1.",
        "linear2.": "mlp.fc2.",
        "norm1.": "norm1.",
        "norm2.": "norm2.",
    }
    tokens = expected = torch.randn(2, 20, 384, generator=torch.manual_seed(0))
    for block in range(12):
        layer = nn.TransformerEncoderLayer(
            384, 6, 1536, 0, "gelu", 1e-6, batch_first=True, norm_first=True
        )
        layer.load_state_dict(
            {
                ours + part: weights[f"blocks.{block}.{theirs}{part}"]
                for ours, theirs in names.items()
                for part in ("weight", "bias")
            }
        )
        expected = layer(expected)
    torch.testing.assert_close(vit.attend(tokens), expected, atol=2e-3, rtol=1e-3)
    torch.testing.assert_close(vit.pos_embed[0, [0, 1, -1]], weights["pos_embed"][0, [0, 1, -1]])


def test_weights_that_match_nothing_are_refused(tmp_path):
    safetensors.torch.save_file({"cls_token": torch.zeros(1, 1, 5)}, tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="No tensor"):
        load_imagenet(VisionTransformer((12, 12), PAPER.network), str(tmp_path))
